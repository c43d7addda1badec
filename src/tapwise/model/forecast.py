"""Forecasts with error bars: a model's free run, corrected by what its recent errors foretell.

Their evidence is the finding "errors": the `Disturbance` of held-out predictions, and rival models with their shares.
Each rival was fitted without a part of the record, so they disagree where the parameters or the form are in doubt.
"""

import copy
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tapwise.engine.arrays import Array, State, double
from tapwise.engine.checks import check_count, check_number
from tapwise.model.convolver import Convolver
from tapwise.model.disturbance import Disturbance, Stretch
from tapwise.model.playback import Series, response, started
from tapwise.model.stages import Chain, Delay, interleaved
from tapwise.model.tracking import NEVER, track, tracker
from tapwise.signals.checks import block, check_finite, measured_targets, numbers, shaped

OPENINGS = (4, 16, 64)  # how many known targets the first state is found from, as they become old enough
LONGEST_AHEAD = 1 << 22


class Forecast(NamedTuple):
    """The expected target, and the band that holds the measured one. Complex signals have a band in I and one in Q."""

    mean: Array
    low: Array
    high: Array


def error_evidence(
    held_out: Sequence[Stretch], others: Sequence[Stretch] = (), rivals: Sequence[Chain] = (), shares: ArrayLike = ()
) -> dict[str, Any]:
    """The finding "errors". The stretches are as for `Disturbance.fitted`."""
    disturbance = Disturbance.fitted(held_out, others)._asdict()
    return {"disturbance": disturbance, "rivals": list(rivals), "shares": np.array(shares, float)}


def free_run(chain: Chain, x: Array, d: Array) -> Stretch:
    """Through a record, without the opening that only sets the state."""
    if len(d) != len(x):
        raise ValueError(f"x has {len(x)} samples but d has {len(d)}")
    opening = min(max(chain.first_lag, 0) + (OPENINGS[-1] if chain.has_poles else chain.memory), len(x) // 4)
    y, scored = response(chain, x, d[:opening]), slice(opening, len(x) - chain.lookahead)
    return x[scored], d[scored], np.where(abs(y) < 1e100, y, np.nan)[scored]


def _disturbance(chain: Chain, findings: dict[str, Any]) -> Disturbance:
    if "errors" not in findings:
        raise ValueError(
            "this model has no record of its errors, so it can give no error bars. identify keeps one, until the "
            "weights change. Or give the filter a record that it has not learned from, with calibrate(x, d)"
        )
    sizes = (len(interleaved(level)) for level in (chain.resting_input, chain.resting_output))
    return Disturbance(**findings["errors"]["disturbance"]).checked(*sizes)


def _deviations(level: float) -> float:
    check_number("level", level, 0, 1, "()")
    return NormalDist().inv_cdf((1 + level) / 2)


class _Correction:
    """From a free run and the targets, as real channels, to the predicted targets and their variances."""

    def __init__(self, disturbance: Disturbance, ahead: int) -> None:
        self.disturbance, self.centres = disturbance, disturbance.centre.tolist()
        self.trackers = [tracker(disturbance, channel, ahead) for channel in range(len(self.centres))]
        self.foresight, self.begun = Convolver(disturbance.taps, disturbance.biases, 0.0), np.array(False)
        self.kernel = track.bind(self.trackers[0], 0, 0.0, *np.zeros((3, 0, 1)), np.zeros((2, 0, 1)))

    def __call__(self, x: Array, y: Array, d: Array, found: Array) -> None:
        signals, foreseen = np.concatenate([x, y], axis=1), np.empty_like(y)
        if not self.begun and len(x):
            self.foresight.past[:], self.begun[()] = signals[0], True
        self.foresight.filter(signals, foreseen)
        for channel, each in enumerate(self.trackers):
            self.kernel(each, channel, self.centres[channel], y, d, foreseen, found)


def forecast(chain: Chain, findings: dict[str, Any], x: Array, d: Array, ahead: int, level: float) -> Array:
    """(3, samples, outputs), as `Forecast`. Both signals are in double precision, and d may be the shorter."""
    check_count("ahead", ahead, 1, LONGEST_AHEAD)
    deviations, disturbance = _deviations(level), _disturbance(chain, findings)
    d = np.concatenate([d, np.full((len(x) - len(d), d.shape[1]), np.nan)])
    known = np.flatnonzero(~np.isnan(d).all(1)) + 1
    counts = OPENINGS if chain.has_poles and len(known) else ()
    openings = sorted({0, *(int(known[:count][-1]) for count in counts)})
    band, stop = np.empty((3, *interleaved(d).shape)), len(x)
    for opening in reversed(openings):  # each serves from where its targets are old enough
        if (start := opening and opening + ahead - 1) < stop:
            inputs, measured = x[: stop + chain.lookahead], d[:opening]
            y = interleaved(response(chain, inputs, measured)[:stop])
            found = np.array(np.broadcast_arrays(y, disturbance.variance), order="C")
            _Correction(disturbance, int(ahead))(interleaved(x[:stop]), y, _real_targets(d[:stop]), found)
            doubt = _disagreement(findings["errors"], x, measured, y) / disturbance.variance
            width = deviations * np.sqrt(found[1] * (1 + doubt))
            band[:, :stop], stop = (found[0], found[0] - width, found[0] + width), start
    return band.view(d.dtype)


def _real_targets(d: Array) -> Array:
    """A complex target that is unknown is so in both its parts."""
    return interleaved(np.where(np.isnan(d), np.nan * (1 + 1j), d) if np.iscomplexobj(d) else d)


def _disagreement(evidence: dict[str, Any], x: Array, measured: Array, y: Array) -> Array:
    """The rivals' mean square distance from the free run y."""
    total = np.zeros_like(y)
    for rival, share in zip(evidence["rivals"], evidence["shares"], strict=True):
        other = interleaved(response(rival, x[: len(y) + rival.lookahead], measured)[: len(y)])
        total += share * np.nan_to_num(other - y, nan=1e100).clip(-1e100, 1e100) ** 2
    return total


class Observer:
    """A forecast on a live stream, one sample ahead, which also notices when the plant no longer matches the model.

    `Filter.observer` makes one. It runs no rival models, so its band does not widen beyond the data.

    Attributes:
        latency: How many samples late its results are, for a model that looks ahead.
    """

    def __init__(self, chain: Chain, findings: dict[str, Any], level: float, flat: bool, x: Array, d: Array) -> None:
        self._deviations, self._correction = _deviations(level), _Correction(_disturbance(chain, findings), 1)
        self._made_from = (
            Chain(chain.stages, chain.resting_input),
            {"errors": findings["errors"]},
            level,
            flat,
            x[:0],
            d[:0],
        )
        self._dtype, self._inputs, self._outputs, self._flat = double(x.dtype), x.shape[1], d.shape[1], flat
        opening = np.flatnonzero(~np.isnan(d).all(1))[: OPENINGS[-1]]
        self._model, self.latency = started(chain, x, d[: opening[-1] + 1] if len(opening) else None), chain.lookahead
        unknown = np.r_[chain.resting_input, np.full(self._outputs, np.nan)]
        self._waiting = Series([Delay(self.latency)], unknown)
        self.update(x, np.concatenate([d, np.full((len(x) - len(d), self._outputs), np.nan)]))

    def update(self, x: ArrayLike, d: ArrayLike | None = None) -> Forecast:
        """Take the next sample or block. Returns what it expected of each target, before it saw that one.

        Args:
            d: The measured targets. NaN or None is unknown.
        """
        signal = numbers("x", x)
        x = block("x", signal, self._dtype, self._inputs)
        check_finite(x, x[:0])
        d = (
            np.full((len(x), self._outputs), np.nan, self._dtype)
            if d is None
            else measured_targets(d, x, self._outputs, "d")
        )
        if len(d) != len(x):
            raise ValueError(f"x has {len(x)} samples but d has {len(d)}")
        y = self._model.play(x).view(float) if len(x) else interleaved(d)
        if self.latency:
            x, d = np.hsplit(self._waiting.play(np.c_[x, d]), [self._inputs])
        found = np.empty((2, *y.shape))
        self._correction(interleaved(x), y, _real_targets(d), found)
        mean, width = found[0], self._deviations * np.sqrt(found[1])
        band = mean, mean - width, mean + width
        return Forecast(*(shaped(each.view(self._dtype), self._flat, signal.ndim) for each in band))

    def forecast(self, x: ArrayLike) -> Forecast:
        """What this input would give from now on. The observer is untouched."""
        return copy.copy(self).update(x)

    @property
    def changed_at(self) -> int | None:
        """The sample from which the plant no longer matched the model, once that is clear. It stays set."""
        first = min(each._changed_at() for each in self._correction.trackers)
        return None if first == NEVER else first - self.latency

    @property
    def state(self) -> State:
        """Live views of all that it remembers: each stage's memory, and each target's last errors and tests."""
        correction = self._correction
        return {
            "model": self._model.state(),
            "waiting": self._waiting.state(),
            "past": correction.foresight.past,
            "begun": correction.begun,
            "targets": {str(channel): each._state() for channel, each in enumerate(correction.trackers)},
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return Observer, self._made_from, self.state

    def __setstate__(self, saved: State) -> None:
        _copy_into(self.state, saved)


def _copy_into(state: State, saved: State) -> None:
    for name, item in saved.items():
        if isinstance(item, dict):
            _copy_into(state[name], item)
        else:
            state[name][...] = item
