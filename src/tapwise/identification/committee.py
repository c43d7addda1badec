"""From the models of all the folds to the few that are returned, and the score that they have earned."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from tapwise.engine.arrays import Array, real_view
from tapwise.fitting.disturbance import correlation_time
from tapwise.fitting.parallel import in_parallel
from tapwise.fitting.records import joined
from tapwise.identification.criterion import best_shares
from tapwise.identification.folds import Folds
from tapwise.identification.members.base import Member, is_linear
from tapwise.identification.search import Pool, Search

MOST_MEMBERS, LEAST_SHARE = 8, 0.03
PROBED, LOUDER = 6000, 1.25  # samples of the input from which the probe is made, and the gain of its last part
SPREADING = 0.1  # how much the final weights lean to those of the folds
# One model stands for the average if they differ by less than this share of the error, or by less than the second
# while it cross-validates as well.
SAME, SIMILAR = 0.02, 0.25


class Verdict(NamedTuple):
    members: list[Member]
    shares: Array
    held_out: Array  # each sample as predicted without it, or NaN


@dataclass(frozen=True)
class Finalists:
    """The members that earned a weight in their own fold."""

    pools: list[Pool]
    members: list[Member]
    shares: Array
    held_out: Array

    @classmethod
    def of(cls, pools: list[Pool]) -> Self:
        members, shares = [], []
        held_out = np.full_like(pools[0].folds.d, np.nan)
        for pool in pools:
            criterion, mask = pool.criterion(), pool.folds.held_out(pool.fold)
            # The score must not flatter the weights, so each half of the fold is predicted with the other half's.
            blocks = np.unique(pool.folds.blocks[mask])
            for scored, weighing in ((blocks[::2], blocks[1::2]), (blocks[1::2], blocks[::2])):
                part = np.isin(pool.folds.blocks, scored)
                pairs = zip(criterion.shares(weighing), pool.members, strict=True)
                held_out[part] = sum(share * member.response[part] for share, member in pairs if share > 0)
            own = criterion.shares()
            members += [member for member, share in zip(pool.members, own, strict=True) if share > LEAST_SHARE]
            shares += list(own[own > LEAST_SHARE])
        return cls(pools, members, np.array(shares) / sum(shares), held_out)


def on_whole_records(search: Search, whole: Folds) -> list[Pool]:
    """The best models of an excerpt, refitted and judged where a drift or a rare level has its full effect."""
    pools = []
    for pool in search.pools:
        admitted = replace(pool, members=[each for each in pool.members if search.options.admits(each.choices)])
        if pool.closed_loop and admitted.members and admitted.ranked()[0].models_disturbance:
            # The others are biased. If one of them had been the best, the test for a controller was wrong.
            admitted.members = [each for each in admitted.members if each.models_disturbance]
        if pool.folds is not whole and admitted.members:
            finalists, losses = Finalists.of([admitted]), admitted.criterion().losses()
            near = [each for each, loss in zip(admitted.members, losses, strict=True) if loss < 1.03 * losses.min()]
            best = [finalists.members[k] for k in np.argsort(-finalists.shares)[:4]]
            kept = dict.fromkeys([*best, min(near, key=lambda each: each.size)])
            refitted = in_parallel(partial(each.refitted, whole, pool.fold) for each in kept)
            admitted = replace(pool, folds=whole, members=refitted)
        pools += [admitted] if admitted.members else []
    return pools


def decide(finalists: Finalists, average: bool) -> Verdict:
    """A few members that together come nearest to the finalists' consensus, or the one that is as good.

    The consensus is the weighted mean of the middle half of their responses, to the record's input and to others like
    it. A model that runs away on new input is far from that, and gets no weight.
    """
    folds, members, shares = finalists.pools[0].folds, finalists.members, finalists.shares
    ahead = np.array([member.first_lag < 0 for member in members])
    if shares[ahead].sum() < 0.5:  # a minority must not make the whole late
        members, shares = [each for each in members if each.first_lag >= 0], shares[~ahead]
    probe = _probe(folds)
    responses = _bounded(in_parallel(partial(member.respond, probe) for member in members))
    consensus = _middle_half(responses, shares)
    noise = _error_powers(folds, finalists.held_out)
    deviations = real_view((responses - consensus) / np.sqrt(noise)).reshape(len(members), -1)
    products = deviations @ deviations.T / consensus.size

    usual = _middle_half(np.array([np.nan_to_num(member.response) for member in members]), shares)
    judged = ~np.isnan(folds.d + sum(member.response for member in members)) & (folds.blocks >= 0)[:, None]
    errors = np.where(judged, folds.d - usual, 0).real
    noise = _error_powers(folds, np.where(judged, usual, np.nan)) / correlation_time(errors, judged)
    chance = 10 / (1 + int(np.count_nonzero(~np.isnan(folds.d - finalists.held_out))))  # what stacking gains by luck
    for kind in _kinds(finalists.pools, allow_lookahead=any(member.first_lag < 0 for member in members)):
        held_out = _held_out(finalists.pools, kind)
        ratio = np.median([_error_ratio(pool, held_out, finalists.held_out) for pool in finalists.pools])
        if ratio < 1.1 + chance:
            single = min(kind, key=lambda each: _distance(each.response, usual, judged, noise)).refitted(folds, None)
            if _distance(single.response, usual, judged, noise) < (SIMILAR + chance if ratio < 1.01 + chance else SAME):
                return Verdict([single], np.ones(1), held_out)
    if not average:
        single = members[products.diagonal().argmin()]
        return Verdict([single.refitted(folds, None)], np.ones(1), finalists.held_out)

    lean = (products.diagonal() + 0.1 * np.median(products.diagonal()) + 1e-12) * shares.mean() / shares
    products, kept = products + SPREADING * np.diag(lean), np.arange(len(members))
    while len(final := best_shares(products[np.ix_(kept, kept)])) > MOST_MEMBERS or final.min() < LEAST_SHARE:
        kept = np.delete(kept, final.argmin())
    chosen = [members[k] for k in kept[np.argsort(-final)]]
    if len(finalists.pools) < 3 or len(chosen) == 1:  # otherwise they have seen all of the record between them
        chosen = in_parallel(partial(member.refitted, folds, None) for member in chosen)
    return Verdict(chosen, -np.sort(-final), finalists.held_out)


def best_linear(search: Search, whole: Folds) -> Verdict:
    """Of either family: the kind that cross-validates best, or a smaller one that is as good."""
    pools = [replace(pool, members=list(filter(is_linear, pool.members))) for pool in search.pools]
    kinds = _kinds(pools, allow_lookahead=True) or [[pools[0].members[0]]]
    losses = np.mean([pool.criterion(row).losses() for pool, *row in zip(pools, *kinds, strict=False)], axis=0)
    kind = kinds[int(np.argmax(losses <= 1.02 * losses.min()))]
    pools = pools[: len(kind)]
    if pools[0].folds is not whole:
        kind = [member.refitted(whole, pool.fold) for member, pool in zip(kind, pools, strict=True)]
        pools = [replace(pool, folds=whole) for pool in pools]
    return Verdict([kind[0].refitted(whole, None)], np.ones(1), _held_out(pools, kind))


def _kinds(pools: list[Pool], allow_lookahead: bool) -> list[list[Member]]:
    """Each form of model that every fold has, the smallest first, as its best member in each fold."""
    found: dict[tuple, dict[int, Member]] = {}
    for pool in pools:
        for member in pool.ranked():
            if allow_lookahead or member.first_lag >= 0:
                sizes = member.choices
                form = sizes.get("order"), sizes.get("curves"), sizes.get("branches"), not sizes.get("intervals")
                found.setdefault(form, {}).setdefault(pool.fold, member)
    kinds = [list(kind.values()) for kind in found.values() if len(kind) == len(pools)]
    return sorted(kinds, key=lambda kind: sum(member.size for member in kind))


def _held_out(pools: list[Pool], kind: Sequence[Member]) -> Array:
    predicted = np.full_like(pools[0].folds.d, np.nan)
    for pool, member in zip(pools, kind, strict=True):
        mask = pool.folds.held_out(pool.fold)
        predicted[mask] = member.response[mask]
    return predicted


def _error_powers(folds: Folds, predicted: Array) -> Array:
    squares = abs(folds.d - predicted) ** 2
    floor = 1e-20 * np.nanmax(abs(folds.d), axis=0) ** 2 + 1e-300
    return np.nansum(squares, axis=0) / np.maximum(np.count_nonzero(~np.isnan(squares), axis=0), 1) + floor


def _error_ratio(pool: Pool, ours: Array, theirs: Array) -> float:
    """Of two predictions, on the samples of a fold that both have."""
    both = np.where(pool.folds.held_out(pool.fold)[:, None] & ~np.isnan(ours + theirs), 1, np.nan)
    return float(np.mean(_error_powers(pool.folds, both * ours) / _error_powers(pool.folds, both * theirs)))


def _distance(response: Array, consensus: Array, judged: Array, noise: Array) -> float:
    return float(np.nansum(judged * abs(response - consensus) ** 2 / noise) / max(judged.sum(), 1))


def _probe(folds: Folds) -> Array:
    """The input, then backwards, and then shuffled and louder."""
    x = joined(folds.excerpt(PROBED, 6).records).x
    shuffled = np.concatenate(np.array_split(x, 7)[::-1])
    return np.concatenate([x, x[::-1], shuffled, x.mean(0) + LOUDER * (x[: len(x) // 4] - x.mean(0))])


def _bounded(responses: list[Array]) -> Array:
    values = real_view(np.array(responses))
    return np.nan_to_num(values, nan=1e100).clip(-1e100, 1e100).view(responses[0].dtype)


def _middle_half(responses: Array, shares: Array) -> Array:
    """The weighted mean along the first axis, without the lowest and the highest quarter of the weight."""
    values, shares = real_view(responses), shares / shares.sum()
    order = values.argsort(0)
    above = np.cumsum(shares[order], axis=0)
    weights = above.clip(0.25, 0.75) - (above - shares[order]).clip(0.25, 0.75)
    return np.ascontiguousarray(2 * np.sum(weights * np.take_along_axis(values, order, 0), axis=0)).view(
        responses.dtype
    )
