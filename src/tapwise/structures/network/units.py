"""Between the signals' units and a network's own, in which signals are of order one."""

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.structures.levels import Level
from tapwise.structures.network.design import Design
from tapwise.structures.network.structure import Network

QUIET = 3e-4  # of the input's usual power


def set_levels(network: Network, x: Level, d: Level) -> None:
    source = network._bottom()
    source.offset[:], source.gain[:], network.quiet[0] = x.offset, 1 / x.scale, QUIET
    if not network.top.activation.width():  # an output curve's size is its own
        network.offset[:], network.scale[:] = d.offset, d.scale


def _input_levels(design: Design, network: Network) -> tuple[Array, Array]:
    """The offset and gain of each signal that the first layer filters."""
    offset, gain = network._bottom()
    return (np.r_[offset, offset.conj()], np.r_[gain, gain]) if design.conjugate else (offset, gain)


def to_signal_units(design: Design, network: Network) -> list[tuple[Array, Array, Array]]:
    """Copies of each layer's taps, biases and curve parameters, with the levels folded in."""
    layers = design.split(network.weights.copy())
    offset, gain = _input_levels(design, network)
    taps, biases, _ = layers[0]
    taps *= gain[:, None]
    biases -= taps.sum(2) @ offset
    taps, biases, _ = layers[-1]
    taps *= network.scale[:, None, None]
    biases[:] = biases * network.scale + network.offset
    return [(taps.copy(), biases.copy(), curves.copy()) for taps, biases, curves in layers]


def to_network_units(design: Design, network: Network, taps: dict[int, Array]) -> dict[int, Array]:
    """The reverse, for some layers' taps."""
    taps, last = dict(taps), design.layers[-1]
    if 0 in taps:
        taps[0] = taps[0] / _input_levels(design, network)[1][:, None]
    if last in taps:
        taps[last] = taps[last] / network.scale[:, None, None]
    return taps
