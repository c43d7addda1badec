"""The level tracker: causal estimates of signal levels, which let a rule work in any units, and the test for a burst.

Levels change only at the end of an epoch, counted in samples, so they do not depend on how the stream
is cut into calls.
"""

import math
from typing import NamedTuple

from tapwise.engine.arrays import Array, State, fields_of, record
from tapwise.engine.compiler import part
from tapwise.engine.delay_line import ROOM
from tapwise.engine.masks import learned_count, learned_energy, learned_peak, learns, within
from tapwise.engine.scalars import square, widened
from tapwise.engine.vectors import span

FIRST_EPOCH, LONGEST_EPOCH = 8, ROOM
# These are ratios of powers.
FLOOR = 0.01  # the usual regulariser, over the input's level
CLICK = 64.0  # an epoch counts as at most this far above the level, so that a click barely lifts it
BURST_RATIO = 4.0  # a burst is an error this far above the target's peak: the output alone is then beyond that peak
RUNAWAY = 1e8  # an error this far above the peaks of both signals is divergence

# What a sample may turn out to be. An outlier is a burst from weights that have credit.
RUNNING, ONSET, DIVERGED, BURST, OUTLIER = range(5)


@part
class Meter(NamedTuple):
    levels: Array
    relative: bool  # the widths of losses follow the error, and bursts are withheld
    guarding: bool  # the regulariser follows the input

    def epoch(self) -> int:
        return min(max(self.levels[0].heard, FIRST_EPOCH), LONGEST_EPOCH)

    def admit(self, x: Array, learn: Array) -> int:
        """How many of these samples belong to this epoch, and come before the first input that is not zero."""
        now = self.levels[0]
        room = self.epoch() - now.count
        samples = min(len(x), room)
        if len(learn):  # only those that are learned from count
            samples = 0
            while room and samples < len(x):
                more = min(len(x) - samples, room)
                room -= learned_count(within(learn, samples, more), more)
                samples += more
        if self.guarding and not now.input:
            values = span(x, 0, samples * x.shape[1])
            for k in range(values.size):
                if square(values[k]) > 0 and learns(learn, k // x.shape[1]):
                    now.halt = ONSET if k < x.shape[1] else RUNNING
                    return k // x.shape[1]
        return samples

    def listen(self, x: Array, d: Array, learn: Array) -> None:
        """Account for a stretch of the signals, once it has been run."""
        now = self.levels[0]
        now.input_energy += learned_energy(x, learn) * d.shape[1] / x.shape[1]
        now.target_energy += learned_energy(d, learn)
        self.raise_peaks(x, d, learn)

    def raise_peaks(self, x: Array, d: Array, learn: Array) -> None:
        now = self.levels[0]
        now.input_peak = learned_peak(x, learn, now.input_peak)
        now.target_peak = learned_peak(d, learn, now.target_peak)
        now.limit = BURST_RATIO * now.target_peak if self.relative else self.runaway()

    def runaway(self) -> float:
        return RUNAWAY * max(self.levels[0].input_peak, self.levels[0].target_peak)

    def sound(self, error: complex) -> bool:
        """The quick test, against the peaks before this stretch. What fails it goes to `examine`."""
        return square(error) <= self.levels[0].limit  # false for NaN too

    def examine(self, x: Array, d: Array, learn: Array, errors: Array) -> int:
        """What the last sample of this stretch is, given its errors."""
        self.raise_peaks(x, d, learn)
        now, sound, power = self.levels[0], True, 0.0
        for channel in range(errors.size):
            sound &= self.sound(errors[channel])
            power += square(widened(errors[channel]))
        if sound:
            return RUNNING
        if not (self.relative and power < math.inf):
            return DIVERGED
        if now.credit >= 1:
            now.credit -= 1
            return OUTLIER
        return BURST if self.guarding or power <= self.runaway() else DIVERGED

    def withhold(self, verdict: int, targets: Array, outputs: Array, errors: Array) -> bool:
        """Give no output in place of a burst. Returns whether the weights must now be cleared."""
        for channel in range(errors.size):
            outputs[channel], errors[channel] = 0, targets[channel]
        return verdict == BURST and self.levels[0].clearing

    def score(self, e: Array, learn: Array) -> bool:
        """Account for a stretch of errors. Returns whether it ended an epoch."""
        now = self.levels[0]
        now.error_energy += learned_energy(e, learn)
        now.count += learned_count(learn, len(e))
        if now.count < self.epoch():
            return False
        size = now.count * e.shape[1]
        x, d, error = now.input_energy / size, now.target_energy / size, now.error_energy / size
        if self.relative and error > 0:
            # Outliers must not widen a robust loss, so it rises slowly unless the input has leapt too.
            leap = max(x / (CLICK * now.input), 1.0) if self.guarding and now.input else 1.0
            now.error_rms = min(error**0.5, 1.5 * leap**0.5 * now.error_rms) if now.heard else error**0.5
        if d + error > 0:  # a sample earns 1 if its target is all explained, and 0 if the output made no difference
            now.credit = min(max(now.credit + now.count * (d - error) / (d + error), 0.0), now.most_credit)
        if now.clearing and not now.credit and error > BURST_RATIO * max(d, now.target):
            now.halt = BURST  # one that lasts, beneath a peak that may have been a click
        if self.guarding:
            self.follow_levels(x, d, error)
        now.heard += now.count
        now.count = 0
        now.input_energy = now.target_energy = now.error_energy = 0.0
        return True

    def follow_levels(self, x: float, d: float, e: float) -> None:
        """Set the regulariser from one epoch's powers.

        It must stop learning when the input sinks into the target's noise, but not when both signals
        fall together. So it is the lesser of a share of the input's level and the input power
        at which the signal would stand 25 dB above the noise.
        """
        now = self.levels[0]
        young = now.heard < LONGEST_EPOCH  # the levels are then the means so far
        if young or x > now.input or e < 0.1 * d:  # a pause leaves them alone
            share = now.count / (now.heard + now.count) if young else 1 / 32
            now.input += share * (min(x, CLICK * now.input) - now.input)
            now.target += share * ((min(d, CLICK * now.target) if now.target else d) - now.target)
        if e > 0:
            now.noise = min(e, 1.5 * now.noise) if now.noise else e
        now.recent += (x - now.recent) / 2
        now.floor = FLOOR * now.input
        if now.target > 0:
            now.floor = min(now.floor, max(300 * now.noise * now.input / now.target, 1e-10 * now.input))

    def begin_levels(self, x: float, d: float) -> None:
        """Start the levels from these powers. Python calls this too."""
        now = self.levels[0]
        now["heard"] = now["count"] = 0
        now["input_energy"] = now["target_energy"] = now["error_energy"] = now["noise"] = 0.0
        now["input"], now["recent"], now["floor"], now["target"], now["error_rms"] = x, x, FLOOR * x, d, d**0.5

    def _trust(self) -> None:
        """Give full credit to weights that came from elsewhere."""
        self.levels["credit"] = self.levels["most_credit"]

    def _prime(self, x: float, d: float, e: float) -> None:
        """Take the powers from a whole record that the filter was fitted to."""
        now = self.levels[0]
        if self.guarding:
            self.begin_levels(x, d)
        now["heard"], now["noise"], now["input_peak"], now["target_peak"] = LONGEST_EPOCH, e, x, d
        now["error_rms"] = e**0.5 if self.relative else 1.0
        self._trust()

    def _verify(self) -> None:
        now = self.levels[0]
        if min(now["samples"], now["count"]) < 0 or now["count"] >= min(max(now["heard"], FIRST_EPOCH), LONGEST_EPOCH):
            raise ValueError("its sample counts are impossible")

    def _state(self) -> State:
        unsaved = ("most_credit", "clearing", "limit", "halt")
        return {name: view for name, view in fields_of(self.levels).items() if name not in unsaved}


def meter(relative: bool, guarding: bool, memory: int = 0, clearing: bool = False) -> Meter:
    """`memory` is how long a click stays in the filter. With `clearing`, a burst without credit halts the kernel."""
    levels = record(
        samples=int,  # consumed in all
        heard=int,  # samples in finished epochs since the signal began
        count=int,  # samples in this epoch, whose energies follow
        input_energy=float,
        target_energy=float,
        error_energy=float,
        input=float,  # the levels: usual powers
        target=float,
        recent=float,  # the input's power of late, pauses included
        noise=float,
        error_rms=float,
        floor=float,  # the regulariser, per tap
        input_peak=float,  # the greatest powers so far
        target_peak=float,
        limit=float,  # of a sound error's power
        credit=float,  # how many bursts are still blamed on the input and not on the weights
        most_credit=float,
        clearing=bool,
        halt=int,
    )
    levels["most_credit"], levels["clearing"] = memory + LONGEST_EPOCH, clearing
    levels["error_rms"] = 0.0 if relative else 1.0
    levels["input"] = levels["recent"] = levels["target"] = 0.0 if guarding else 1.0
    return Meter(levels, relative, guarding)
