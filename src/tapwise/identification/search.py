"""Growing varied models in each fold, independently and side by side."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from tapwise.fitting.parallel import in_parallel
from tapwise.identification.criterion import Criterion
from tapwise.identification.folds import FOLDS, Folds
from tapwise.identification.members.base import Lineage, Member, is_linear
from tapwise.identification.members.linear import LinearMember, best_window
from tapwise.identification.members.network import NetworkFamily
from tapwise.identification.members.state_space import StateSpaceFamily, StateSpaceMember
from tapwise.identification.options import Options

SEARCHED, MOST_SEARCHED = 8000, 20_000  # samples of a long record on which models are grown, at effort 1
FEWEST_SEARCHED = 2000  # at any effort
SAMPLES_IN_ALL_FOLDS = 18_000  # likewise. Each fold searches the whole record, so a longer one gets fewer folds.
GAIN = 0.97  # a lineage goes on only if it promises to multiply the fold's least error by less than this,
# less the share of the error that its parameters would remove by chance
EXACT = 1e-8  # an error below this share of the target's size is rounding


@dataclass
class Pool:
    """The models that were fitted without one fold."""

    folds: Folds
    fold: int
    closed_loop: bool
    members: list[Member] = field(default_factory=list)

    def criterion(self, members: Sequence[Member] = ()) -> Criterion:
        return Criterion(members or self.members, self.folds, self.fold, self.closed_loop)

    def ranked(self) -> list[Member]:
        return [self.members[k] for k in np.argsort(self.criterion().losses())]

    def error_ratio(self, member: Member, rival: Member) -> float:
        ours, theirs = self.criterion([member, rival]).losses()
        return float(ours / theirs)


@dataclass
class Search:
    pools: list[Pool]
    options: Options
    peak: int  # the lag of the strongest response
    closed_loop: bool


def search(whole: Folds, peak: int, options: Options, report: Callable[[float], None]) -> Search:
    """`peak` is the lag of the strongest response."""
    samples = np.clip(len(whole.d) // 6, SEARCHED, MOST_SEARCHED) * options.effort
    folds = whole.excerpt(max(int(samples), FEWEST_SEARCHED), int(np.clip(samples // 2500, 2, 12)), peak)
    work = max(len(folds.d) * folds.d.shape[1] ** 0.5, 500)
    count = int(np.clip(SAMPLES_IN_ALL_FOLDS * options.effort // work, 3 if folds.in_sample else 1, FOLDS))
    count = count if folds is whole or folds.in_sample else 1
    family = None
    if not np.iscomplexobj(whole.d) and options.branches != 0 and "state-space" in options.families:
        family = StateSpaceFamily.of(folds, whole, options, peak)
    instant = bool(family and family.loop.instant)
    if closed_loop := bool(family and family.loop.closed):  # where the input's future would give the target away
        peak, options = max(peak, 0), replace(options, causal=True)
    # A lone fold is the last, which tests the end of a record. Further ones lie as far apart as they can.
    pools = [Pool(folds, fold, closed_loop) for fold in (4, 1, 3, 0, 2)[:count]]
    if family:
        colours = [True] if instant else [False, True]
        ladders = [
            (pool, family.ladder(pool.fold, coloured))
            for number, pool in enumerate(pools)
            for coloured in (colours if count == 1 or closed_loop else [colours[number % len(colours)]])
        ]
        _grow(ladders, options)
    windows = in_parallel(partial(best_window, folds, pool.fold, peak, options) for pool in pools)
    for pool, window in zip(pools, windows, strict=True):
        pool.members[:0] = [LinearMember(window, folds, pool.fold)] if window and not instant else []
    report(0.25)
    thorough = folds is not whole and options.effort >= 1
    lineages, suits_fir = [], not closed_loop and all(map(_suits_fir, pools))
    for pool, window in zip(pools, windows, strict=True):
        ranked = pool.ranked() if pool.members else []
        if family and ranked:
            rungs = [member for member in ranked if isinstance(member, StateSpaceMember)]
            rungs.insert(0, _smallest_as_good(pool, rungs))
            lineages += [
                (pool, each) for each in family.lineages(pool.fold, rungs, every=count == 1 and options.effort >= 1)
            ]
        if window and "fir" in options.families and options.branches != 0 and suits_fir:
            networks = NetworkFamily(folds, pool.fold, options, pool.error_ratio)
            lineages += [(pool, each) for each in networks.lineages(window, peak, thorough)]
    _grow(lineages, options, report)
    return Search([pool for pool in pools if pool.members], options, peak, closed_loop)


def _grow(
    lineages: list[tuple[Pool, Lineage]], options: Options, report: Callable[[float], None] | None = None
) -> None:
    """In rounds. A lineage stops unless the gain of its last two steps, made again, would give it a clear lead."""
    growing: list[tuple[Pool, Lineage, list[Member]]] = [(pool, lineage, []) for pool, lineage in lineages]
    while growing:
        found = in_parallel(partial(next, lineage.members, None) for _, lineage, _ in growing)
        growing = [each for each, member in zip(growing, found, strict=True) if member]
        for (pool, _, line), member in zip(growing, filter(None, found), strict=True):
            line.append(member)
            pool.members.append(member)
        pools = {pool.fold: pool for pool, _, _ in growing}
        losses = dict(zip(pools, in_parallel(partial(_losses, pool) for pool in pools.values()), strict=True))
        growing = [each for each in growing if _goes_on(*each, losses[each[0].fold], options)]
        if report:
            report(1 - 0.75 * len(growing) / len(lineages))


def _losses(pool: Pool) -> dict[Member, float]:
    return dict(zip(pool.members, pool.criterion().losses(), strict=True))


def _goes_on(pool: Pool, lineage: Lineage, line: list[Member], losses: dict[Member, float], options: Options) -> bool:
    admitted = [member for member in pool.members if options.admits(member.choices)]
    leader = min(admitted, key=losses.__getitem__, default=None)
    if leader and np.nanmax(abs(pool.folds.d - leader.response), initial=0) < EXACT * np.nanmax(abs(pool.folds.d)):
        return False
    if len(line) < lineage.unasked or not leader:
        return True
    linear = min(loss for member, loss in losses.items() if is_linear(member))
    latest, earlier = losses[line[-1]], losses[line[-3]] if len(line) > 2 else min(linear, losses[line[0]] * 4)
    return latest * min(latest / earlier, 1) < (GAIN - line[-1].size / pool.folds.values) * losses[leader]


def _smallest_as_good(pool: Pool, members: list[StateSpaceMember]) -> StateSpaceMember:
    losses = pool.criterion(members).losses()
    as_good = [each for each, loss in zip(members, losses, strict=True) if loss <= 1.1 * losses.min()]
    return min(as_good, key=lambda each: each.size)


def _suits_fir(pool: Pool) -> bool:
    """Where a few poles describe the response better than taps do, they will carry a curve better too."""
    if not (pool.members and isinstance(pool.members[0], LinearMember)):
        return False
    taps, *others = pool.criterion().losses()
    slack = [1.05 if member.choices["order"] <= 4 else 1.5 for member in pool.members[1:]]
    return bool(taps < min(np.multiply(slack, others), default=np.inf))
