"""The device of a filter that drives a real plant, and hears only the error."""

from typing import Any, NamedTuple

import numpy as np

from tapwise.engine.arrays import Array, aligned_rows
from tapwise.engine.compiler import part
from tapwise.engine.masks import ALWAYS
from tapwise.engine.scalars import square
from tapwise.engine.vectors import add_scaled, row, rows, span
from tapwise.exporting.objects.adapting import TAPS, held_back, omissions_of, read_weights, weight_count, weights_of
from tapwise.exporting.objects.devices import BAD_INPUT, DIVERGED, OK, Buffer, Plan, Ring, buffer, ring
from tapwise.exporting.objects.emitting import Function
from tapwise.exporting.objects.learners import BySample, Units, leaders, units_of
from tapwise.filters.base import Filter
from tapwise.filters.linear_base import LinearFilter
from tapwise.model.convolver import Convolver
from tapwise.runtime.rescaling import Scaled
from tapwise.runtime.stream import Stream
from tapwise.structures.fir import FIR
from tapwise.through.centring import RunningMean
from tapwise.through.filtered_x import controller
from tapwise.through.rescaling import ScaledDriving

MOST_CONTROL_FRAMES = 256


@part
class Control(NamedTuple):
    """Filtered-x control, as `Loop.hear` and `Loop.drive` do it. The learner lags the drives by one call."""

    learner: Any  # its port reads the inputs from `x`
    port: Array
    twin: Any  # the learner's taps, on a delay line of its own
    plant: FIR
    biases: Array  # the plant's
    units: Units
    reference_mean: RunningMean
    target_mean: RunningMean
    references: tuple[FIR, ...]  # from each input to its x' for every path
    one_input: Array
    one_filtered: Array
    x: Buffer
    error: Buffer
    drive: Buffer
    filtered: Array
    responses: Array  # of the model of the plant, to the drives that await their errors
    awaiting: Array  # how many those are
    paused: Array  # a mask
    delay: Ring
    weights: tuple[Any, ...]
    learning: Array

    def hear_error(self, error: Array) -> bool:
        count = self.awaiting[0]
        self.awaiting[0] = self.port[0].at = 0
        filtered, responses = rows(self.filtered, 0, count), rows(self.responses, 0, count)
        inputs = len(self.references)
        for channel in range(inputs):
            for n in range(count):
                self.one_input[n, 0] = self.x.frames[n, channel]
            self.references[channel].respond(rows(self.one_input, 0, count), rows(self.one_filtered, 0, count))
            for n in range(count):
                for path in range(self.one_filtered.shape[1]):
                    filtered[n, path * inputs + channel] = self.one_filtered[n, path]
        targets = self.error.read_in(error, 0, count)
        add_scaled(targets, 1, responses)
        learning = self.learning[0] and error.size > 0
        self.units.scale_targets(targets, targets)
        for n in range(count):
            self.reference_mean.remove(row(filtered, n), learning)
            self.target_mean.remove(row(targets, n), learning)
        mask = span(self.paused, 0, 0 if learning else count)
        return self.learner.learn_frames(filtered, targets, responses, responses, mask)

    def give_drive(self, x: Array, drive: Array, count: int) -> None:
        inputs, drives = self.x.read_in(x, 0, count), rows(self.drive.frames, 0, count)
        self.delay.delay_in_place(inputs)
        self.units.scale_inputs(inputs, inputs)
        self.twin.respond(inputs, drives)
        values = span(drives, 0, drives.size)
        for k in range(values.size):
            if not square(values[k]) <= self.port[0].ceiling:
                values[k] = 0
        self.units.restore_outputs(drives)
        self.plant.respond(drives, rows(self.responses, 0, count))
        for n in range(count):
            for k in range(self.biases.size):
                self.responses[n, k] += self.biases[k]
        self.awaiting[0] = count
        self.drive.write_out(drive, 0, count)


def control_frames(device: Control, x: Array, error: Array, drive: Array, count: int) -> int:
    status = BAD_INPUT
    if count <= len(device.paused) and device.x.accepts(x, count) and device.error.accepts(error, device.awaiting[0]):
        status = OK if device.hear_error(error) else DIVERGED
    if status == OK:
        device.give_drive(x, drive, count)
    else:
        device.drive.failure(drive, count)
    return status


CONTROL = Function("control", control_frames, ("samples", "samples", "samples", "count"))


def control_plan(model: Filter, stream: Stream, sample: np.dtype) -> Plan:
    loop: Any = stream.runner
    plant, (dtype, inputs, drives, _), frames = model._plant, stream.layout, MOST_CONTROL_FRAMES
    if not (isinstance(model, LinearFilter) and plant and plant.is_path):
        raise ValueError("with through, only a linear filter before FIR paths can be exported as an object")
    if model.delay < 0 or plant.ahead:
        raise ValueError("control cannot look ahead, so neither the filter's delay nor the plant's may be negative")
    if (waiting := len(loop.awaiting)) > frames:
        raise ValueError(f"{waiting} drives await their errors, and an object takes at most {frames} at a time")
    x, error, drive = (buffer(frames, channels, dtype, sample) for channels in (inputs, plant.targets, drives))
    responses = aligned_rows(frames, plant.targets, dtype)
    member = leaders(loop.core)[0]
    if not isinstance(member, Scaled):
        member = ScaledDriving(member, np.zeros(inputs), np.zeros(plant.targets))
    x.frames[:waiting], responses[:waiting] = (loop.awaiting - member.input_offset) * member.gains, loop.responses

    driver, whole, rule, meter = member.learner.parts
    whole = whole._replace(port=whole.port._replace(inputs=x.frames, drives=drive.frames, learn=ALWAYS))
    twin = controller(whole.inner.line.length, inputs, drives, dtype)._replace(weights=whole.inner.weights)
    twin.line._state()[:] = np.concatenate([whole.inner.line._state(), x.frames[:waiting]])[waiting:]
    weights = (weights_of(model, member),)
    device = Control(
        learner=BySample(driver, whole, rule, meter),
        port=whole.port.status,
        twin=twin,
        plant=_convolver(loop.plant).structure,
        biases=plant.stages[0].biases.astype(dtype),  # type: ignore[union-attr]
        units=units_of(member),
        reference_mean=member.learner.reference_mean,
        target_mean=member.learner.target_mean,
        references=tuple(_convolver(reference).structure for reference in member.learner.references),
        one_input=aligned_rows(frames, 1, dtype),
        one_filtered=aligned_rows(frames, plant.targets * drives, dtype),
        x=x,
        error=error,
        drive=drive,
        filtered=aligned_rows(frames, plant.targets * drives * inputs, dtype),
        responses=responses,
        awaiting=np.array([waiting]),
        paused=np.zeros(frames, bool),
        delay=ring(held_back(stream)["x"]),
        weights=weights,
        learning=np.ones(1, bool),
    )
    constants: dict[str, tuple[float, str]] = {
        "INPUTS": (x.width, "The numbers in one frame of x."),
        "ERRORS": (error.width, "The numbers in one frame of the error."),
        "OUTPUTS": (drive.width, "The numbers in one frame of the drive."),
        "MOST_FRAMES": (frames, "In one call."),
    }
    return Plan(device, [CONTROL], constants, TAPS, weight_count(weights), read_weights, omissions_of(loop.core))


def _convolver(path: Any) -> Convolver:
    return path.player.players[0].convolver
