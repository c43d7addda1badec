"""Causal estimates of signal levels, which let a rule work in any units.

Levels change only at the end of an epoch, counted in samples, so they do not depend on how the stream
is cut into calls.
"""

from typing import NamedTuple

from tapwise.engine.arrays import Array, State, fields_of, record
from tapwise.engine.compiler import part
from tapwise.engine.delay_line import ROOM
from tapwise.engine.scalars import square
from tapwise.engine.vectors import energy, span

FIRST_EPOCH, LONGEST_EPOCH = 8, ROOM
SURGE = 64.0  # a sample this far above the loudest power so far opens a new signal
FLOOR = 0.01  # the usual regulariser, as a share of the input's power
RUNAWAY = 1e12  # an error this far above the signals' energy is divergence

RUNNING, SURGED, DIVERGED = 0, 1, 2


@part
class Meter(NamedTuple):
    levels: Array
    relative: bool  # the widths of losses follow the error
    guarding: bool  # the regulariser follows the input, and surges are reported

    def admit(self, x: Array, samples: int) -> int:
        """How many of the next samples belong to this epoch and come before any surge."""
        now = self.levels[0]
        samples = min(samples, min(max(now.heard, FIRST_EPOCH), LONGEST_EPOCH) - now.count)
        if self.guarding:
            values, loud = span(x, 0, samples * x.shape[1]), 0
            for k in range(values.size):  # counting vectorises; searching does not
                loud += square(values[k]) > now.ceiling
            for k in range(values.size if loud else 0):
                if square(values[k]) > now.ceiling:
                    now.halt = SURGED if k < x.shape[1] else RUNNING
                    return k // x.shape[1]
        return samples

    def listen(self, x: Array, d: Array) -> None:
        now = self.levels[0]
        now.input_energy += energy(x) * d.shape[1] / x.shape[1]
        now.target_energy += energy(d)
        now.limit = max(now.limit, RUNAWAY * (now.input_energy + now.target_energy))

    def sound(self, error: complex) -> bool:
        return square(error) <= self.levels[0].limit  # false for NaN too

    def score(self, e: Array) -> bool:
        """Account for a stretch of errors. Returns whether it ended an epoch."""
        now = self.levels[0]
        now.error_energy += energy(e)
        now.count += len(e)
        if now.count < min(max(now.heard, FIRST_EPOCH), LONGEST_EPOCH):
            return False
        size = now.count * e.shape[1]
        error = now.error_energy / size
        if self.relative and error > 0:
            # A bounded rise keeps outliers from widening a robust loss.
            now.spread = min(error**0.5, 1.5 * now.spread) if now.heard else error**0.5
        if self.guarding:
            self.follow_levels(now.input_energy / size, now.target_energy / size, error)
        now.heard += now.count
        now.count = 0
        now.input_energy = now.target_energy = now.error_energy = 0.0
        return True

    def follow_levels(self, x: float, d: float, e: float) -> None:
        """Set the regulariser from one epoch's powers.

        It must stop learning when the input sinks into the target's noise, but not when both signals
        fall together. So it is the lesser of a share of the input's usual power and the input power
        at which the signal would stand 25 dB above the noise.
        """
        now = self.levels[0]
        now.ceiling = max(now.ceiling, SURGE * x)
        if now.heard >= LONGEST_EPOCH and e < 0.5 * d:
            now.proven = True
        if now.heard < LONGEST_EPOCH:
            share = now.count / (now.heard + now.count)
            now.input += share * (x - now.input)
            now.target += share * (d - now.target)
        elif x > now.input or e < 0.1 * d:  # a pause leaves the levels alone; a click barely lifts them
            now.input += (min(x, 64 * now.input) - now.input) / 32
            now.target += ((min(d, 64 * now.target) if now.target else d) - now.target) / 32
        if e > 0:
            now.noise = min(e, 1.5 * now.noise) if now.noise else e
        now.recent += (x - now.recent) / 2
        now.floor = FLOOR * now.input
        if now.target > 0:
            now.floor = min(now.floor, max(300 * now.noise * now.input / now.target, 1e-10 * now.input))

    def _surge(self, x: Array, d: Array) -> tuple[bool, bool]:
        """Judge the sample that passed the ceiling: does the signal begin here, and are the weights noise?"""
        now = self.levels[0]
        power = float(abs(x).max()) ** 2
        usual = now["input_energy"] / max(now["count"], 1)
        now["ceiling"] = SURGE * max(power, usual)
        if now["input"] and (now["proven"] or power <= SURGE * usual):
            return False, False
        self._begin(power, float(abs(d).max()) ** 2)
        return True, not now["proven"]

    def _begin(self, x: float, d: float) -> None:
        now = self.levels[0]
        for name in ("heard", "count", "input_energy", "target_energy", "error_energy", "noise"):
            now[name] = 0
        now["input"], now["target"], now["floor"], now["ceiling"] = x, d, FLOOR * x, SURGE * x
        now["spread"], now["recent"] = d**0.5, x

    def _prime(self, x: float, d: float, e: float) -> None:
        """Take the powers from a whole record that the filter was fitted to."""
        now = self.levels[0]
        now["limit"] = RUNAWAY * (x + d)
        if self.guarding:
            self._begin(x, d)
        now["heard"], now["noise"], now["proven"] = LONGEST_EPOCH, e, True
        now["spread"] = e**0.5 if self.relative else 1.0

    def _verify(self) -> None:
        now = self.levels[0]
        if min(now["samples"], now["count"]) < 0 or now["count"] >= min(max(now["heard"], FIRST_EPOCH), LONGEST_EPOCH):
            raise ValueError("its sample counts are impossible")

    def _state(self) -> State:
        return {name: view for name, view in fields_of(self.levels).items() if name != "halt"}


def meter(relative: bool, guarding: bool, proven: bool = False) -> Meter:
    levels = record(
        samples=int,  # consumed in all
        heard=int,  # samples in finished epochs since the signal began
        count=int,  # samples in this epoch, whose energies follow
        input_energy=float,
        target_energy=float,
        error_energy=float,
        input=float,  # usual powers
        target=float,
        recent=float,  # the input's power of late, pauses included
        noise=float,
        spread=float,  # usual size of the error
        floor=float,  # the regulariser, per tap
        ceiling=float,
        limit=float,
        proven=bool,  # the weights have explained the target at some time
        halt=int,
    )
    levels["proven"] = proven
    levels["spread"] = 0.0 if relative else 1.0
    levels["input"] = levels["recent"] = levels["target"] = 0.0 if guarding else 1.0
    return Meter(levels, relative, guarding)
