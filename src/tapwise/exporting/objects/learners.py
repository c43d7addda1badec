"""The runners of `runtime` as parts, so that nothing is left for Python to do between calls of their kernels.

Each has `learn_frames(x, d, y, e, learn)`, which fills y and e and returns False on divergence.
"""

from typing import Any, NamedTuple

from tapwise.engine import blocks, drivers
from tapwise.engine.arrays import Array, aligned_rows
from tapwise.engine.compiler import inline, part
from tapwise.engine.masks import within
from tapwise.engine.meter import DIVERGED, RUNNING, Meter
from tapwise.engine.vectors import rows
from tapwise.runtime import joint
from tapwise.runtime.blocks import BlockLearner, BlockRunner
from tapwise.runtime.rescaling import Scaled
from tapwise.runtime.runner import Bank, Runner
from tapwise.runtime.supervisor import Supervisor
from tapwise.signals.checks import Layout

adapt = inline(drivers.adapt.function)
adapt_in_blocks = inline(blocks.adapt_in_blocks.function)
withhold_bursts = inline(joint._withhold_bursts.function)


@part
class BySample(NamedTuple):
    driver: Any
    structure: Any
    rule: Any
    meter: Meter

    def run_to_halt(self, x: Array, d: Array, y: Array, e: Array, learn: Array) -> tuple[int, int]:
        """Returns how many frames were taken, and why it stopped."""
        taken = adapt(self.driver, self.structure, self.rule, self.meter, x, d, y, e, learn, rows(y, 0, 0), 0)
        return taken, self.meter.levels[0].halt

    def learn_frames(self, x: Array, d: Array, y: Array, e: Array, learn: Array) -> bool:
        while True:
            taken, halt = self.run_to_halt(x, d, y, e, learn)
            self.meter.levels[0].halt = RUNNING
            if halt in (RUNNING, DIVERGED):
                return halt == RUNNING
            left = len(x) - taken
            x, d, learn = rows(x, taken, left), rows(d, taken, left), within(learn, taken, left)
            y, e = rows(y, taken, left), rows(e, taken, left)
            drivers.attend(halt, self.structure, self.rule, self.meter, x, d)


class ByBlock(BySample):
    """Its rule is a frequency-domain process, which needs no driver."""

    def run_to_halt(self, x: Array, d: Array, y: Array, e: Array, learn: Array) -> tuple[int, int]:
        taken, now = adapt_in_blocks(self.rule, x, d, y, e, learn), self.rule.progress[0]
        halt, now.halt = now.halt, RUNNING
        return taken, halt


@part
class Unhalting(NamedTuple):
    """A block process that looks after itself, as the echo canceller does."""

    process: Any

    def learn_frames(self, x: Array, d: Array, y: Array, e: Array, learn: Array) -> bool:
        adapt_in_blocks(self.process, x, d, y, e, learn)
        return True


@part
class Joint(NamedTuple):
    learner: Any
    peaks: Array

    def learn_frames(self, x: Array, d: Array, y: Array, e: Array, learn: Array) -> bool:
        sound = self.learner.learn_frames(x, d, y, e, learn)
        withhold_bursts(d, y, e, learn, self.peaks)
        return sound


@part
class Units(NamedTuple):
    """What a `Scaled` learner sees of the signals."""

    input_offset: Array
    gains: Array
    target_offset: Array
    output_offset: Array

    def scale_inputs(self, scaled: Array, x: Array) -> None:
        for n in range(len(x)):
            for k in range(self.gains.size):
                scaled[n, k] = (x[n, k] - self.input_offset[k]) * self.gains[k]

    def scale_targets(self, scaled: Array, d: Array) -> None:
        for n in range(len(d)):
            for k in range(self.target_offset.size):
                scaled[n, k] = d[n, k] - self.target_offset[k]

    def restore_outputs(self, y: Array) -> None:
        for n in range(len(y)):
            for k in range(self.output_offset.size):
                y[n, k] += self.output_offset[k]


def units_of(scaled: Scaled) -> Units:
    return Units(scaled.input_offset, scaled.gains, scaled.target_offset, scaled.output_offset)


@part
class Rescaled(NamedTuple):
    learner: Any
    units: Units
    x: Array
    d: Array

    def learn_frames(self, x: Array, d: Array, y: Array, e: Array, learn: Array) -> bool:
        self.units.scale_inputs(self.x, x)
        self.units.scale_targets(self.d, d)
        sound = self.learner.learn_frames(rows(self.x, 0, len(x)), rows(self.d, 0, len(x)), y, e, learn)
        self.units.restore_outputs(y)
        return sound


@part
class Banked(NamedTuple):
    learners: tuple[Any, ...]  # one for each output
    d: Array
    y: Array
    e: Array

    def learn_frames(self, x: Array, d: Array, y: Array, e: Array, learn: Array) -> bool:
        count, sound = len(x), True
        for k in range(len(self.learners)):
            for n in range(count):
                self.d[n, 0] = d[n, k]
            own = rows(self.d, 0, count), rows(self.y, 0, count), rows(self.e, 0, count)
            sound &= self.learners[k].learn_frames(x, own[0], own[1], own[2], learn)
            for n in range(count):
                y[n, k], e[n, k] = self.y[n, 0], self.e[n, 0]
        return sound


def learner_part(runner: Any, layout: Layout, frames: int) -> Any:
    """For up to so many frames at a time. Of a race it takes the leader alone."""

    def scratch(channels: int) -> Array:
        return aligned_rows(frames, channels, layout.dtype)

    if isinstance(runner, Bank):
        members = tuple(learner_part(each, layout, frames) for each in runner.learners)
        return Banked(members, scratch(1), scratch(1), scratch(1))
    if isinstance(runner, Supervisor):
        return learner_part(runner.leader, layout, frames)
    if isinstance(runner, Scaled):
        inner = learner_part(runner.learner, layout, frames)
        return Rescaled(inner, units_of(runner), scratch(layout.inputs), scratch(len(runner.target_offset)))
    if isinstance(runner, BlockLearner):
        # Only the weights of its structure are used, and those are the process's own.
        return ByBlock(0, runner.process.direct._replace(weights=runner.process.weights), runner.process, runner.meter)
    if isinstance(runner, BlockRunner):
        return Unhalting(runner.process)
    learner = BySample(*runner.parts)
    return Joint(learner, runner.peaks) if isinstance(runner, joint.JointLearner) and runner.meter.relative else learner


def leaders(runner: Runner) -> list[Any]:
    """The runners that give the outputs, in order."""
    members = runner.learners if isinstance(runner, Bank) else [runner]
    return [member.leader if isinstance(member, Supervisor) else member for member in members]
