"""Running a frozen model. A player is a stage with its memory, which begins at rest under the input `level`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tapwise.engine.arrays import Array, State, double
from tapwise.model.convolver import Convolver
from tapwise.model.first_state import first_state
from tapwise.model.kernels import carry_samples
from tapwise.model.stages import Chain, Curves, Delay, Polynomial, Stage, StateEquations, Sum, Taps, compiled, levels

BLOCK = 1 << 14  # samples that pass through all the stages together, so that they stay in the cache
LINEAR_WORK = 1 << 24  # samples times paths: a lone FIR filter is fastest on longer blocks


class Player:
    def play(self, x: Array) -> Array:
        """The response to the next samples, which are contiguous, (samples, channels), and in its precision."""
        raise NotImplementedError

    def state(self) -> Any:
        """Live views of its memory."""
        return {}

    def begin_at(self, x: Array, d: Array) -> None:
        """Take the state from which x gives d, if there is any state but past input. A target of NaN is unknown."""


class Convolving(Player):
    def __init__(self, stage: Taps, level: Array, dtype: np.dtype) -> None:
        self.stage = stage
        self.convolver = Convolver(stage.taps.astype(dtype), stage.biases.astype(dtype), stage.heard(level))

    def play(self, x: Array) -> Array:
        y = np.empty((len(x), len(self.stage.taps)), x.dtype)
        self.convolver.filter(self.stage.heard(x), y)
        return y

    def state(self) -> Array:
        return self.convolver.past


class Waiting(Player):
    def __init__(self, stage: Delay, level: Array, dtype: np.dtype) -> None:
        self.memory = np.tile(level.astype(dtype), (stage.samples, 1))

    def play(self, x: Array) -> Array:
        past = np.concatenate([self.memory, x])
        self.memory[:] = past[len(x) :]
        return past[: len(x)]

    def state(self) -> Array:
        return self.memory


class Products(Player):
    def __init__(self, stage: Polynomial, level: Array, dtype: np.dtype) -> None:
        self.stage, self.memory = stage, np.full(stage.memory, level[0], dtype)

    def play(self, x: Array) -> Array:
        past, (lags, envelope_lags, powers) = np.r_[self.memory, x[:, 0]], self.stage.terms.T
        self.memory[:], envelope, y = past[len(x) :], self.stage.envelope(past), np.zeros_like(x[:, 0])
        for lag, power in np.unique(np.c_[lags, powers], axis=0):  # each is an FIR filter of a power of the envelope
            taps, chosen = np.zeros(len(self.memory) + 1, y.dtype), (lags == lag) & (powers == power)
            np.add.at(taps, envelope_lags[chosen], self.stage.coefficients[chosen])
            y += past[len(self.memory) - lag :][: len(x)] * np.convolve(envelope**power, taps, "valid")
        return np.ascontiguousarray(np.c_[y, x[:, 1:]])

    def state(self) -> Array:
        return self.memory


class Compiled(Player):
    """For stages that go sample by sample."""

    def __init__(self, stage: Any, level: Array, dtype: np.dtype) -> None:
        self.stage, self.part = stage, compiled([stage], level, 1, dtype)
        self.bundle = np.zeros((len(level), 1), dtype)
        self.kernel = carry_samples.bind(self.part, self.bundle, self.bundle, self.bundle)

    def play(self, x: Array) -> Array:
        y = np.empty((len(x), len(self.part.passed)), x.dtype)
        self.kernel(self.part, self.bundle, x, y)
        return y


class Recurrence(Compiled):
    def state(self) -> Array:
        return self.part._state_values()

    def begin_at(self, x: Array, d: Array) -> None:
        self.state()[:] = first_state(self.stage, x, d)


class Summation(Player):
    def __init__(self, stage: Sum, level: Array, dtype: np.dtype) -> None:
        self.stage = stage
        self.branches = [Series(branch.stages, branch.resting_input, dtype) for branch in stage.branches()]

    def play(self, x: Array) -> Array:
        return np.sum([branch.play(x) for branch in self.branches], axis=0)

    def state(self) -> State:
        return {str(number): branch.state() for number, branch in enumerate(self.branches)}

    def begin_at(self, x: Array, d: Array) -> None:
        """Each member explains the targets by itself. Its response comes earlier than the sum's by what it waits."""
        for member, branch in zip(self.stage.members, self.branches, strict=True):
            wait = -self.stage.first_lag - member.lookahead
            branch.begin_at(x[: len(x) - wait], d[wait:])


PLAYERS: dict[type, Any] = {
    Taps: Convolving,
    Delay: Waiting,
    Curves: Compiled,
    Polynomial: Products,
    StateEquations: Recurrence,
    Sum: Summation,
}


class Series(Player):
    """Stages one after another, by default in double precision. It takes any array, and ignores `first_lag`."""

    def __init__(self, stages: Sequence[Stage], rest: Array, dtype: np.dtype | None = None) -> None:
        self.stages, self.rest, self.dtype = stages, rest, dtype or double(rest.dtype)
        entering = levels(stages[:-1], rest)
        self.players: list[Player] = [
            PLAYERS[type(stage)](stage, level, self.dtype) for stage, level in zip(stages, entering, strict=False)
        ]

    def play(self, x: Array) -> Array:
        x = np.ascontiguousarray(x, self.dtype)
        for player in self.players:
            x = player.play(x)
        return x

    def state(self) -> State:
        return {str(number): player.state() for number, player in enumerate(self.players)}

    def begin_at(self, x: Array, d: Array) -> None:
        """Only a dead time can stand before a stage with a state to find."""
        first = 0
        if isinstance(self.stages[0], Delay):
            first, x = 1, Series(self.stages[:1], self.rest).play(x)
        self.players[first].begin_at(x, d)


def is_linear(stages: Sequence[Stage]) -> bool:
    """Whether they are FIR filters and no more."""
    return len(stages) == 1 and isinstance(stages[0], Taps)


def precision_for(stages: Sequence[Stage], dtype: np.dtype) -> np.dtype:
    """In which to play signals of this type. Behind a curve or in a loop, offsets and slow poles need double."""
    return dtype if is_linear(stages) else double(dtype)


def started(chain: Chain, x: Array, measured: Array | None) -> Series:
    """A player whose results come `lookahead` samples late. It is at rest, or about to give `measured` from x."""
    ahead, player = chain.lookahead, Series(chain.causal(), chain.resting_input, precision_for(chain.stages, x.dtype))
    if measured is not None and chain.has_poles:
        d = np.concatenate([np.full((ahead, measured.shape[1]), np.nan), measured])
        player.begin_at(np.concatenate([x[: len(d)], np.tile(chain.resting_input, (ahead, 1))])[: len(d)], d)
    return player


def response(chain: Chain, x: Array, measured: Array | None = None) -> Array:
    """To x, (samples, inputs), aligned with the target. It starts from rest, or from the state that explains the
    `measured` targets, (samples, outputs), in which NaN is unknown."""
    ahead, dtype, player = chain.lookahead, x.dtype, started(chain, x, measured)
    if ahead:  # after the record the input is at rest
        x = np.concatenate([x, np.full((ahead, x.shape[1]), chain.resting_input, dtype)])
    size = max(BLOCK, 8 * chain.memory, abs(chain.first_lag))
    if is_linear(chain.stages) and isinstance(first := chain.stages[0], Taps):
        size = max(size, LINEAR_WORK // first.taps[..., 0].size)
    if not len(x):
        return np.zeros((0, len(chain.resting_output)), dtype)
    y = player.play(x[:size]).astype(dtype, copy=False)
    if len(x) > size:
        first_block, y = y, np.empty((len(x), y.shape[1]), dtype)
        y[:size] = first_block
        for start in range(size, len(x), size):
            y[start : start + size] = player.play(x[start : start + size])
    return y[ahead:]
