"""The equaliser's device."""

from typing import NamedTuple

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.engine.compiler import inline
from tapwise.engine.vectors import span
from tapwise.equalisation import receiver
from tapwise.exporting.objects.devices import BAD_INPUT, OK, Buffer, Plan, buffer
from tapwise.exporting.objects.emitting import Function
from tapwise.filters.equaliser import Equaliser

receive = inline(receiver.receive.function)


class Equalising(NamedTuple):
    receiver: receiver.Receiver
    received: Buffer
    training: Buffer
    output: Buffer
    symbols: Buffer
    learning: Array


def equalise_frames(
    device: Equalising, received: Array, training: Array, output: Array, symbols: Array, count: int
) -> int:
    """Returns how many symbols were written."""
    if not device.received.accepts(received, count):
        return BAD_INPUT
    live, room = device.receiver, len(device.received.frames)
    soft, hard = span(device.output.frames, 0, room), span(device.symbols.frames, 0, room)
    start = arrived = written = 0
    while start < count:
        frames = min(count - start, room)
        arriving = (live.status[0].filled + frames) // live.samples_per_symbol
        samples = span(device.received.read_in(received, start, frames), 0, frames)
        known = span(device.training.read_in(training, arrived, arriving), 0, arriving if training.size else 0)
        ready = receive(live, samples, known, soft, hard, device.learning[0])
        device.output.write_out(output, written, ready)
        device.symbols.write_out(symbols, written, ready)
        start, arrived, written = start + frames, arrived + arriving, written + ready
    return written


def read_equaliser(device: Equalising, target: Array) -> int:
    live = device.receiver
    for start in range(0, live.fir.weights.size, len(device.output.frames)):
        count = min(live.fir.weights.size - start, len(device.output.frames))
        for k in range(count):
            unit = live.constellation.unit if start + k < live.taps else live.status[0].rms
            device.output.frames[k, 0] = live.fir.weights[start + k] * unit
        device.output.write_out(target, start, count)
    return OK


def locked(device: Equalising) -> int:
    return int(device.receiver.status[0].locked)


EQUALISE = Function("equalise", equalise_frames, ("samples", "samples", "samples", "samples", "count"))
LOCKED = Function("locked", locked)


def equaliser_plan(model: Equaliser, sample: np.dtype, frames: int) -> Plan:
    if len(model._training):
        raise ValueError("training symbols still wait for their samples: equalise those first, or restart()")
    live, real = model._receiver, not np.iscomplexobj(model.weights)
    buffers = (buffer(frames, 1, live.errors.dtype, sample, real) for _ in range(4))
    device = Equalising(live, *buffers, np.ones(1, bool))  # type: ignore[call-arg, arg-type]
    constants: dict[str, tuple[float, str]] = {
        "NUMBERS": (device.received.width, "In one sample, and in one symbol."),
        "SAMPLES_PER_SYMBOL": (live.samples_per_symbol, "Of the received signal."),
        "LATENCY": (live.latency, "Symbols that wait for the next call."),
    }
    count, order = live.fir.weights.size * device.received.width, "the feedforward taps, then the feedback taps"
    return Plan(device, [EQUALISE, LOCKED], constants, order, count, read_equaliser)
