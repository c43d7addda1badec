"""The shapes of nonlinear model with FIR filters, and the ways in which they grow."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.identification.members.linear import Window
from tapwise.identification.options import Options

SHORTEST_PAIR, LONGEST_PAIR = 12, 128  # taps on each side of the curve, at the start


@dataclass(frozen=True)
class Shape:
    """`leads` are the taps that each filter has before the lag `anchor`."""

    anchor: int
    leads: tuple[int, int]
    taps: tuple[int, int]
    branches: int = 1
    intervals: int = 12
    conjugate: bool = False
    regularisation: float = 1.0

    @property
    def delay(self) -> int:
        return self.anchor - sum(self.leads)

    @property
    def memory(self) -> int:
        return sum(self.taps) - 2


Move = Callable[[Shape], Shape]


def _lengthened(layer: int, front: bool) -> Move:
    def move(shape: Shape) -> Shape:
        leads, taps = list(shape.leads), list(shape.taps)
        more = max(2, min(leads[layer], taps[layer] // 2), taps[layer] // 12) if front else max(2, taps[layer] // 2)
        taps[layer] += more
        leads[layer] += more * front
        return replace(shape, leads=(leads[0], leads[1]), taps=(taps[0], taps[1]))

    return move


def moves(options: Options, complex_signals: bool) -> list[Move]:
    """The ways to grow that the user has left open."""
    ends = () if options.taps else (False, True) if options.lookahead is None else (False,)
    found = [_lengthened(layer, front) for front in ends for layer in (0, 1)]
    if complex_signals and options.conjugate is None:
        found.insert(0, lambda shape: replace(shape, conjugate=True))
    if options.intervals is None:
        found.append(lambda shape: replace(shape, intervals=min(2 * shape.intervals, 96)))
    return found


def first_shapes(window: Window, peak: int, options: Options, complex_signals: bool) -> list[Shape]:
    """The linear model's span before the curve, after it, and on both sides."""

    def shape(first: int, taps: tuple[int, int]) -> Shape:
        first = window.first if options.lookahead is not None else options.earliest(first)
        share = (peak - first) * taps[0] // sum(taps)
        return Shape(
            anchor=peak,
            leads=(share, peak - first - share),
            taps=taps,
            branches=options.branches or 1,
            intervals=options.intervals or (6 if complex_signals else 12),
            conjugate=bool(options.conjugate),
            regularisation=1.0 if options.regularisation is None else options.regularisation,
        )

    # A periodic input makes any look-ahead seem useful, so begin with little.
    first = int(np.clip(window.first - min(window.taps // 4, 8), min(peak, 0) - 8, peak - 2))
    if options.taps:
        return [shape(max(first, peak - (sum(options.taps) - 2) // 2), (options.taps[0], options.taps[1]))]
    length = max(window.first + window.taps - first, peak - first + 1, 3)
    pair = length if length <= LONGEST_PAIR else LONGEST_PAIR // 4
    shapes = [shape(first, taps) for taps in ((1, length), (length, 1), (pair, length))]
    if length < SHORTEST_PAIR:  # behind an even curve the linear model sees nothing of the response
        shapes.append(shape(min(first, peak - SHORTEST_PAIR + 2), (SHORTEST_PAIR, SHORTEST_PAIR)))
    if window.error > 0.5:  # nor how long it is, if that is before the curve
        shapes.append(shape(min(first, max(peak - 8, 0)), (LONGEST_PAIR // 4, 1)))
    return shapes


def causal_shape(shape: Shape, energies: list[Array], options: Options) -> Shape:
    """Without the look-ahead. The two filters share the cut so that they lose least of their taps' `energies`."""
    excess = -shape.delay
    before, after = (np.r_[0, np.cumsum(each) / (each.sum() or 1), np.ones(excess)][: excess + 1] for each in energies)
    first = int(np.argmin(before + after[::-1]))
    cuts = (first, excess - first)
    taps = shape.taps if options.taps else (max(shape.taps[0] - cuts[0], 1), max(shape.taps[1] - cuts[1], 1))
    return replace(shape, leads=(shape.leads[0] - cuts[0], shape.leads[1] - cuts[1]), taps=taps)
