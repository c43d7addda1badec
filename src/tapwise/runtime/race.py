"""The challengers of a nonlinear filter: several starts, which keep it from stalling, and when to call for them."""

import math
from collections.abc import Callable

import numpy as np

from tapwise.engine.arrays import Array, State
from tapwise.runtime.runner import Diverged, Learner
from tapwise.runtime.supervisor import FEWEST, HEADROOM, LISTENING, LONG_EPOCH, RACING, SETTLED, SHORT_EPOCH, Supervisor
from tapwise.signals.checks import Layout
from tapwise.structures.levels import Level, measure

SETBACK = 4.0  # an error this far above its settled power calls a race, after two epochs
PATIENCE = 30  # or after this many, if it rose only against the target's power, as it does in a pause
# A new champion whose error is above the first share of the target may have stalled, and meets a race of half the
# length. For each that it survives, the next share decides on another, since the error may be only noise.
STALLS = (3e-4, 1e-3, 1e-2, 1e-2)

# Makes start number `index` for these input and target levels; without levels, in the signals' own units.
Starter = Callable[[int, tuple[Level, Level] | None], Learner]
# Makes at most so many starts that are near a learner, but to which no gradient leads.
Variants = Callable[[Learner, int], list[Learner]]


class Race(Supervisor[Learner]):
    counters = (*Supervisor.counters, "races", "proven", "setbacks", "retries")
    watching = True

    def __init__(
        self, starter: Starter, vary: Variants, starts: int, layout: Layout, memory: int, scaled: bool, centred: bool
    ) -> None:
        self.starter, self.vary, self.starts, self.scaled, self.centred = starter, vary, starts, scaled, centred
        super().__init__(self._blank(), starts, layout, memory)
        self.races = self.setbacks = 0  # races run to their end, and the count towards PATIENCE
        self.retries = 0  # races in a row that were called because this champion may have stalled
        self.proven = False  # some member has explained a part of the target
        self.settled = np.zeros(3)  # logs of the usual error power: over the target's, as it is, and about its mean
        self.seen = np.zeros((2, layout.inputs))  # the least and greatest input (or amplitude) learned from
        if not scaled:
            self._line_up(None)

    def install(self, member: Learner, x: Array, levels: tuple[Level, Level], ratio: float) -> None:
        """Make a fitted learner the champion. `ratio` is its error power over the target's."""
        self.members, self.proven = [member], True
        self._allow_for(levels)
        self._settle(0)
        self._see(x)
        self.settled[:] = np.log((ratio + 1e-8) * np.r_[1, [np.mean(levels[1].scale ** 2)] * 2])

    def _blank(self) -> Learner:
        return self.starter(0, None)

    def _unit(self, errors: Array) -> Array:
        return self.members[-1].unit

    def _calm(self, x: Array, d: Array, learn: Array, samples: int) -> int:
        if not self.scaled:
            return samples
        calm = self.scan(x, *self.bounds[0], learn, samples)
        return calm if self.proven else self.scan(d, *self.bounds[1], learn, calm)

    def _run(self, x: Array, d: Array, y: Array, e: Array, learn: Array, history: Array, every: int) -> int:
        before = self.members[0].count[0]
        try:
            return super()._run(x, d, y, e, learn, history, every)
        except Diverged:
            if self.phase == RACING or not (self.scaled and self.champion):
                raise
        # A gain that was learned on a noise floor does this at the next sound. The champion is out, and a race
        # follows. If the settings are at fault, all its starts diverge too.
        taken = self.samples - int(before)
        y[taken - 1], e[taken - 1] = 0, d[taken - 1]
        self.members, self.champion, self.proven, self.samples = [self._blank()], 0, False, self.samples
        self.phase = LISTENING
        return taken

    def _listen(self, x: Array | None = None, d: Array | None = None) -> None:
        if not self.proven:  # no member has done better than none, so none is worth keeping
            blank = self.leader if self.phase == LISTENING and not self.champion else self._blank()
            self.members, self.leading, self.champion, self.samples = [blank], 0, 0, self.samples
        elif not self.champion:
            self._settle(self.leading)
        self.setbacks = self.retries = 0
        super()._listen(x, d)

    def _heard(self, x: Array, d: Array) -> None:
        self._see(x)
        self._allow_for(levels := (measure(x, self.centred), measure(d, self.centred)))
        if all(level.rms.any() for level in levels):  # nothing can be learned from a constant
            self._line_up(levels if self.scaled else None)

    def _line_up(self, levels: tuple[Level, Level] | None) -> None:
        half = self.starts // 2  # of a retry's field are the next variants of the champion
        field = self.vary(self.leader, half * self.retries)[half * (self.retries - 1) :]
        fresh = self.starts - len(field)  # spread over the indices of this race
        field += [self.starter(self.starts * self.races + k * self.starts // fresh, levels) for k in range(fresh)]
        epochs = self.leader.structure.unknowns().size // (2 if self.retries else 1)
        self._race(field, SHORT_EPOCH * max(epochs, 20), SHORT_EPOCH)

    def _finished(self, won: bool) -> None:
        self.races += 1
        retries = 0 if won else self.retries
        if (won or 0 < retries < len(STALLS)) and self.starts > 1 and self.settled[0] > math.log(STALLS[retries]):
            super()._listen()
            self.retries = retries + 1

    def _see(self, x: Array) -> None:
        values = np.vstack([abs(x), 0 * self.seen[:1]]) if np.iscomplexobj(x) else x
        extremes = np.array([values.min(0), values.max(0)])
        extremes = np.vstack([extremes, self.seen]) if self.seen.any() else extremes
        self.seen[:] = extremes.min(0), extremes.max(0)

    def _watch(self, x: Array, d: Array, errors: Array, swing: float) -> None:
        """Call a race if the plant seems to have changed, or if the levels came from a click."""
        self._see(x)
        if not swing:
            return
        energy = np.sum(abs(errors) ** 2)
        self.proven |= bool(energy < swing * max(1 - 50 / len(x), 0.5))  # more than chance could explain
        # The median of a few pieces, so that one outlier calls no race.
        pieces = errors[: len(x) // FEWEST * FEWEST].reshape(FEWEST, -1, errors.shape[1])
        # Once the signals have fallen far, the model's own small offset would hide a change of the plant.
        energies = np.sum(abs(np.array([pieces, pieces - pieces.mean(1, keepdims=True)])) ** 2, axis=(2, 3))
        ratios = FEWEST * np.sort(energies)[:, FEWEST // 2] / swing + 1e-8
        error = np.log([ratios[0], *(ratios * float(d.var(0).mean()) + 1e-300)])
        if not self.proven:
            self.settled[:] = error
            centre, ceiling = self.bounds[0]
            if self.scaled and (abs(x - centre).max(0) * 8 * HEADROOM < ceiling).all():
                self._listen()
            return
        excess, settled = error - self.settled, self.phase == SETTLED
        self.settled += np.where(excess < 0, excess * 0.3 * len(x) / LONG_EPOCH, np.minimum(excess, 1) * 0.01 * settled)
        worse = (excess > math.log(SETBACK)) & settled
        self.setbacks = self.setbacks + (PATIENCE // 2 if worse[1:].any() else 1) if worse[0] else 0
        if self.setbacks >= PATIENCE and self.starts > 1:
            self.settled += np.maximum(excess, 0) / 2  # try again if this race does not mend it, but not for ever
            self._listen()

    def state(self) -> State:
        return {**super().state(), "settled": self.settled, "input_range": self.seen}
