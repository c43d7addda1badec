"""Where a network's taps begin.

These models stall when the plant's delay is split wrongly between the filters. So each start puts a
single tap of the shorter filter at another delay, and leaves the longer filter at zero to be learned.
"""

from collections.abc import Collection

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.structures.network.design import Design


def small_random(design: Design, seed: int) -> list[Array]:
    """The paper's start: taps uniform in (-0.1, 0.1)."""
    generator = np.random.default_rng(seed)
    return [generator.uniform(-0.1, 0.1, shape) for shape in _shapes(design)]


def single_taps(design: Design, index: int, count: int, seed: int, given: Collection[int] = ()) -> list[Array]:
    """The taps (units, inputs, taps) of each layer for start `index` of `count`. `given` layers have theirs."""
    generator = np.random.default_rng([seed, index])
    shapes = _shapes(design)
    lap, index = divmod(index, count)  # a later lap tries the delays that the earlier ones left out
    silent = 0 if len(shapes) == 2 and design.taps[0] > design.taps[1] else len(shapes) - 1
    if len(shapes) == 2 and lap % 2 and count >= min(design.taps):
        silent = 1 - silent
    elif silent == 0 and lap and index % 2 == 0 and count < min(design.taps):
        silent, count = 1, design.taps[0]  # half try the long first filter's early taps, which lead to other minima
    if silent in given:
        silent = max(set(design.layers) - set(given), default=silent)
    layers = []
    for layer, (units, inputs, taps) in enumerate(shapes):
        weights = np.zeros((units, inputs, taps))
        if layer != silent:
            first = layer == (silent == 0)
            place = ((2 * index + 1) * taps // (2 * count) + lap) % taps if count < taps else index
            if not first:
                place = int(generator.integers(taps))
            if place < taps:
                weights[:, :, place] = 1.0
            if place >= taps or units * inputs > 1:  # parallel units must differ
                weights += generator.normal(0, 0.5 / taps**0.5, weights.shape)
            if layer == 0 and design.conjugate:
                weights[:, design.units[0] :] = 0
            weights /= np.linalg.norm(weights, axis=(1, 2), keepdims=True)
        layers.append(weights)
    return layers


def shifts(design: Design) -> list[int]:
    """The delays that could pass from the second of two filters to the first, least first."""
    return [way * size for size in range(1, min(design.taps)) for way in (1, -1)] if len(design.taps) == 2 else []


def pass_delay(design: Design, weights: Array, shift: int) -> None:
    """Delay the first filter and advance the second, in place. That changes nothing but what falls off their ends."""
    for (taps, _, _), delay in zip(design.split(weights), (shift, -shift), strict=True):
        padded = np.pad(taps, ((0, 0), (0, 0), (abs(delay), abs(delay))))
        taps[:] = padded[:, :, abs(delay) - delay :][:, :, : taps.shape[2]]


def _shapes(design: Design) -> list[tuple[int, int, int]]:
    return [(design.units[layer + 1], design.inputs(layer), design.taps[layer]) for layer in design.layers]
