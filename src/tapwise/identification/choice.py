"""Choosing the lag, and then the model: each family searches for as long as it has a chance."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from tapwise.fitting.records import Record, filled
from tapwise.fitting.state_space.feedback import shows_feedback
from tapwise.identification.families.base import Candidate, Family, Offer, Task, Window
from tapwise.identification.families.fir.search import SLACK, search_branches
from tapwise.identification.families.linear import LinearCandidate, search_windows, smallest
from tapwise.identification.families.merit import Merit
from tapwise.identification.families.state_space.candidates import plant_under_control
from tapwise.identification.families.state_space.search import search_state_space
from tapwise.identification.options import Options
from tapwise.identification.repeats import Repeats
from tapwise.identification.split import Split
from tapwise.signals.lags import likely_lags

FAMILIES: dict[str, Family] = {"state-space": search_state_space, "fir": search_branches}
NEAR = np.log(1.5)  # of error powers: how near the leader a family must stay
FREE_STEPS, FREE_SHARE = 4, 0.5  # what a family may take before it has to keep up
FEEDBACK_SAMPLES = 50_000


class Choice(NamedTuple):
    task: Task
    model: Candidate
    linear: LinearCandidate
    closed_loop: bool = False


@dataclass
class Contender:
    """A family's search, and the losses of its best after each step."""

    offers: Iterator[Offer] | None
    merits: dict[str, Merit] = field(default_factory=dict)
    losses: list[float] = field(default_factory=list)
    spent: float = 0.0

    def advance(self, split: Split) -> None:
        if self.offers is None or (offer := next(self.offers, None)) is None:
            self.offers = None
            return
        if offer.kind not in self.merits or self.merits[offer.kind].candidate is not offer.candidate:
            self.merits[offer.kind] = Merit.of(offer.candidate, split)
        self.spent = offer.spent
        self.losses.append(
            min(merit.loss + float(np.log(split.penalty(merit.candidate.size))) for merit in self.merits.values())
        )

    def has_a_chance(self, leader: float, linear: float) -> bool:
        """If it is young, or near the leader, or would be after twice the gain of its last two steps.

        Youth is no excuse for being well behind a linear model: then the form is wrong.
        """
        if self.offers is None or not self.losses:
            return self.offers is not None
        young = len(self.losses) < 2 or (len(self.losses) < FREE_STEPS and self.spent < FREE_SHARE)
        if young and self.losses[-1] < linear + 2 * NEAR:
            return True
        return self.losses[-1] - 2 * (self.losses[-3:][0] - self.losses[-1]) < leader + NEAR


def choose(
    records: list[Record], repeats: Repeats, options: Options, hold_out: bool, report: Callable[[float], None]
) -> Choice:
    task = _task(records, repeats, options, hold_out)
    split, options = task.split, task.options
    linear = LinearCandidate(split, task.window, split.fitting)
    if not split.alive:
        return Choice(task, linear, linear)
    linears = [linear]
    if linear.first_lag < 0 and options.lookahead is None and (options.delay or 0) >= 0:
        causal = search_windows(split, max(task.peak, 0), replace(options, causal=True))
        linears += [LinearCandidate(split, smallest(causal, SLACK), split.fitting)] if causal else []
    baselines = [Merit.of(each, split) for each in linears]
    linear = next(each for each in linears if each is _simplest(baselines, split).candidate)
    names = [name for name in FAMILIES if name in options.families and options.branches != 0]
    contenders = [
        Contender(FAMILIES[name](task)) for name in names if name == "fir" or not np.iscomplexobj(records[0].x)
    ]
    while True:  # the one that has spent least goes next
        leader = min((each.losses[-1] for each in contenders if each.losses), default=np.inf)
        plain = min((each.losses[0] for each in contenders if "linear" in each.merits), default=np.inf)
        if not (running := [each for each in contenders if each.has_a_chance(leader, plain)]):
            break
        min(running, key=lambda each: (bool(each.losses), each.spent)).advance(split)
        report(min(max(each.spent for each in contenders), 1.0))
    merits = [merit for each in contenders for merit in each.merits.values()]
    model = _simplest(merits if options.insists and merits else [*baselines, *merits], split).candidate
    if "state-space" in options.families and _under_control(split, [*baselines, *merits]):
        return Choice(task, plant_under_control(task, split.known) or model, linear, True)
    return Choice(task, model, linear)


def _simplest(merits: list[Merit], split: Split) -> Merit:
    """A larger model must beat the smaller ones, and one that looks ahead must beat the causal ones clearly."""
    best, *others = sorted(merits, key=lambda merit: (merit.candidate.first_lag < 0, merit.candidate.size))
    for other in others:
        first_ahead = other.candidate.first_lag < 0 <= best.candidate.first_lag
        if other.beats(best, split.in_sample, first_ahead):
            best = other
    return best


def _under_control(split: Split, merits: list[Merit]) -> bool:
    causal = [merit for merit in merits if merit.candidate.first_lag >= 0]
    if not causal or np.iscomplexobj(split.records[0].x) or split.repeats.period:
        return False
    part = split.known & (np.cumsum(split.known) <= FEEDBACK_SAMPLES)
    (x_level, d_level), pieces = split.levels, list(split.segments(part).signals())
    errors = np.nan_to_num((split.targets(part) - _simplest(causal, split).candidate.response(part)) / d_level.scale)
    records = [Record(x / x_level.scale, d / d_level.scale) for x, d in pieces]
    return shows_feedback(records, np.split(errors, np.cumsum([len(x) for x, _ in pieces])[:-1]))


def _task(records: list[Record], repeats: Repeats, options: Options, hold_out: bool) -> Task:
    x, d = max(Split.of(records, repeats, hold_out).leading(), key=lambda record: len(record.x))
    if options.delay is not None and abs(options.delay) > (longest := max(len(x) for x, _ in records)) // 4:
        raise ValueError(f"delay must be within a quarter of the record's {longest} samples")
    if options.delay is None and x.shape[1] > 1:
        # A late recording is late for all inputs. One that alone follows the target was made from it.
        leads = [lags[0] < 0 for channel in x.T if (lags := likely_lags(channel[:, None], filled(d)))]
        options = replace(options, causal=True) if any(leads) and not all(leads) else options
    peaks = _peaks(likely_lags(x, filled(d)), repeats.period, options) if options.delay is None else [options.delay]
    split = Split.of(records, repeats, hold_out, (min(peaks), max(peaks)))
    found = {peak: search_windows(split, peak, options.around(peak)) for peak in peaks}
    windows = {peak: smallest(each, SLACK) for peak, each in found.items() if each}
    if not windows:
        raise ValueError("the records are too short for their delay")
    least = min(window.error for window in windows.values())
    peak = next(peak for peak, window in windows.items() if window.error <= 1.1 * least)
    nearest = min(windows, key=abs)
    if windows[nearest].error < 0.8 * split.constant_error and _as_good(windows[nearest], windows[peak]):
        peak = nearest
    split = Split.of(records, repeats, hold_out, (peak, peak)) if len(peaks) > 1 and peak == nearest else split
    return Task(split, options.around(peak), peak, windows[peak])


def _as_good(near: Window, far: Window) -> bool:
    """Then the far peak is an alias, as of a pitch. A true delay would make the near window much longer."""
    return near.error < 1.25 * far.error and near.taps < 2 * far.taps + 32


def _peaks(lags: list[int], period: int, options: Options) -> list[int]:
    """The lags around which to look, the likeliest first."""
    peaks: list[int] = []
    for lag in [*lags, 0]:
        lag = (lag + period // 8) % period - period // 8 if period else lag
        lag = max(lag, options.lookahead or 0) if options.causal else lag
        if all(abs(lag - peak) > 32 for peak in peaks):
            peaks.append(lag)
    return peaks
