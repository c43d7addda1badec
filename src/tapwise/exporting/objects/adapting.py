"""The device of a filter that is given an input and a target."""

from typing import Any, NamedTuple

import numpy as np

from tapwise.engine.arrays import Array, State
from tapwise.engine.compiler import part
from tapwise.engine.scalars import is_complex
from tapwise.engine.vectors import rows, span
from tapwise.exporting.objects.devices import BAD_INPUT, DIVERGED, OK, Buffer, Plan, Ring, buffer, ring
from tapwise.exporting.objects.emitting import Function
from tapwise.exporting.objects.learners import leaders, learner_part
from tapwise.filters.base import Filter
from tapwise.filters.echo import EchoCanceller
from tapwise.filters.linear_base import LinearFilter
from tapwise.filters.scalar import ScalarFilter
from tapwise.runtime.race import Race
from tapwise.runtime.rescaling import Rescaling, Scaled
from tapwise.runtime.runner import each_output
from tapwise.runtime.stream import Stream

TAPS = "the taps as (outputs, inputs, taps), with the newest sample's first"


@part
class Weights(NamedTuple):
    taps: Array  # a live view, (outputs, inputs, taps)
    gains: Array  # of each input

    def refresh_taps(self) -> None:
        pass


@part
class RoomWeights(NamedTuple):
    """The echo canceller keeps spectra, so its taps are formed when they are asked for."""

    taps: Array
    gains: Array
    canceller: Any
    formed: Array  # the same memory as `taps`

    def refresh_taps(self) -> None:
        self.canceller.read_taps(self.formed)


class Adapter(NamedTuple):
    learner: Any
    x: Buffer
    d: Buffer
    y: Buffer
    e: Buffer
    mask: Array
    delays: tuple[Ring, Ring, Ring]  # of x, d and the mask
    weights: tuple[Any, ...]
    learning: Array


def adapt_frames(device: Adapter, x: Array, d: Array, output: Array, error: Array, count: int) -> int:
    """Without `d` nothing is learned."""
    status = OK if device.x.accepts(x, count) and device.d.accepts(d, count) else BAD_INPUT
    learning, start = device.learning[0] and d.size > 0, 0
    while start < count and status == OK:
        frames = min(count - start, len(device.mask))
        inputs, targets = device.x.read_in(x, start, frames), device.d.read_in(d, start, frames)
        mask = span(device.mask, 0, 0 if learning and not device.delays[2].waiting.size else frames)
        for n in range(mask.size):
            mask[n] = learning
        device.delays[0].delay_in_place(inputs)
        device.delays[1].delay_in_place(targets)
        device.delays[2].delay_in_place(mask)
        y, e = rows(device.y.frames, 0, frames), rows(device.e.frames, 0, frames)
        if not device.learner.learn_frames(inputs, targets, y, e, mask):
            status = DIVERGED
        device.y.write_out(output, start, frames)
        device.e.write_out(error, start, frames)
        start += frames
    if status != OK:
        device.y.failure(output, count)
        device.e.failure(error, count)
    return status


def read_weights(device: Any, target: Array) -> int:
    at = 0
    for weights in device.weights:
        weights.refresh_taps()
        outputs, inputs, length = weights.taps.shape
        for output in range(outputs):
            for channel in range(inputs):
                for k in range(length):
                    value = weights.taps[output, channel, k] * weights.gains[channel]
                    target[at] = value.real
                    if is_complex(value):
                        target[at + 1] = value.imag
                    at += 2 if is_complex(value) else 1
    return OK


def near_end_talking(device: Adapter, microphone: int) -> int:
    return int(microphone < len(device.weights) and device.weights[microphone].canceller.near_end_talking())


ADAPT = Function("adapt", adapt_frames, ("samples", "samples", "null", "samples", "count"))
FILTER = Function("filter", adapt_frames, ("samples", "null", "samples", "null", "count"))
TALKING = Function("near_end_talking", near_end_talking, ("int",))


def filter_plan(model: Filter, stream: Stream, sample: np.dtype, frames: int) -> Plan:
    """The device shares its arrays with the stream. It takes so many frames at a time."""
    runner, (dtype, inputs, outputs, _) = stream.runner, stream.layout
    omissions = omissions_of(each_output(runner)[0])
    held = held_back(stream)
    weights = tuple(weights_of(model, leader) for leader in leaders(runner))
    x, d, y, e = (buffer(frames, channels, _working(model, dtype), sample) for channels in (inputs, *[outputs] * 3))
    device = Adapter(
        learner_part(runner, stream.layout._replace(dtype=x.frames.dtype), frames),
        *(x, d, y, e),
        mask=np.zeros(frames, bool),
        delays=(ring(held["x"].astype(x.frames.dtype)), ring(held["d"].astype(x.frames.dtype)), ring(held["learn"])),
        weights=weights,
        learning=np.ones(1, bool),
    )
    constants: dict[str, tuple[float, str]] = {
        "INPUTS": (x.width, "The numbers in one frame of x."),
        "OUTPUTS": (d.width, "The numbers in one frame of d, and of the results."),
        "LATENCY": (model.latency, "Frames by which the results come late."),
    }
    functions, order = [ADAPT, FILTER], TAPS
    if isinstance(model, EchoCanceller):
        functions = [ADAPT, TALKING] if model.suppress else [ADAPT]
        constants["RATE"] = float(model.rate), "Frames a second. x is the loudspeaker's signal, and d the microphone's."
        order = "the room's taps from just before the echo, as (microphones, references, taps)"
        for leader in leaders(runner):
            leader.process.status["has_microphone"] = True
    elif not isinstance(model, LinearFilter | ScalarFilter):
        order = "the weights as the filter keeps them, for signals that it has scaled to order one"
    return Plan(device, functions, constants, order, weight_count(weights), read_weights, omissions)


def _working(model: Filter, dtype: np.dtype) -> np.dtype:
    return np.dtype(float) if isinstance(model, EchoCanceller) else dtype


def omissions_of(runner: Any) -> list[str]:
    if isinstance(runner, Race):
        if not (runner.champion or runner.proven):
            raise ValueError(
                "this filter has not settled, and its race of starts cannot be exported: "
                "fit it or let it adapt for longer, or make it with starts=1 and scale=None"
            )
        return ["The race of starts. The best start learns on at its present scale, and no other ever replaces it."]
    if isinstance(runner, Rescaling):
        return ["The race that takes out large offsets and balances the inputs. Its present offsets and gains stay."]
    return []


def held_back(stream: Stream) -> State:
    """The samples that wait in the bulk delay, oldest first."""
    if stream.alignment:
        return stream.alignment.state()
    return {"x": np.zeros(0, stream.layout.dtype), "d": np.zeros(0, stream.layout.dtype), "learn": np.zeros(0, bool)}


def weights_of(model: Filter, leader: Any) -> Any:
    if isinstance(model, EchoCanceller):
        taps = np.zeros(leader.taps().shape)
        return RoomWeights(taps[None], np.ones(len(taps)), leader.process, taps)
    structure = (leader.learner if isinstance(leader, Scaled) else leader).structure
    if isinstance(model, LinearFilter):
        taps = structure._taps()
    else:
        taps = structure.weights[None, None, -1 if isinstance(model, ScalarFilter) else 0 :]
    return Weights(taps, leader.gains if isinstance(leader, Scaled) else np.ones(taps.shape[1], taps.real.dtype))


def weight_count(weights: tuple[Any, ...]) -> int:
    return sum(each.taps.size * (2 if np.iscomplexobj(each.taps) else 1) for each in weights)
