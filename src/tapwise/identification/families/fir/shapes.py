"""The shapes of nonlinear model that the search considers, and the moves between them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tapwise.identification.families.base import Task
from tapwise.identification.options import Options

LAST_RESORTS = {"leap 0", "leap 1", "looser"}  # moves that seem to pay on any model that is too small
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


def _resize(layer: int, front: bool, grow: bool) -> Move:
    """Lengthen or shorten one end of one filter."""

    def move(shape: Shape) -> Shape:
        leads, taps = list(shape.leads), list(shape.taps)
        if grow:
            change = (
                max(2, min(leads[layer], taps[layer] // 2), taps[layer] // 12) if front else max(2, taps[layer] // 2)
            )
        else:
            change = -min(max(taps[layer] // (16 if front else 4), 1), taps[layer] - 1)
        taps[layer] += change
        leads[layer] += change * front
        return replace(shape, leads=(leads[0], leads[1]), taps=(taps[0], taps[1]))

    return move


def _leap(layer: int) -> Move:
    """Make a short filter much longer, for a slow response of which a few more taps show nothing."""

    def move(shape: Shape) -> Shape:
        taps = list(shape.taps)
        taps[layer] = max(taps[layer], LONGEST_PAIR if taps[layer] < LONGEST_PAIR // 2 else 0)
        return replace(shape, taps=(taps[0], taps[1]))

    return move


def moves(options: Options, complex_signals: bool, grow: bool) -> dict[str, Move]:
    """The changes of shape that the user has left open."""
    found: dict[str, Move] = {}
    for layer in () if options.taps else (0, 1):
        found[f"end {layer}"] = _resize(layer, False, grow)
        if grow:
            found[f"leap {layer}"] = _leap(layer)
        if options.lookahead is None:
            found[f"front {layer}"] = _resize(layer, True, grow)
    if options.intervals is None:
        found["curve"] = lambda s: replace(s, intervals=min(2 * s.intervals, 96) if grow else max(s.intervals // 2, 3))
    if complex_signals and options.conjugate is None:
        found["conjugate"] = lambda s: replace(s, conjugate=grow)
    if grow and options.regularisation is None:
        found["firmer"] = lambda s: replace(s, regularisation=s.regularisation * 10)
        found["looser"] = lambda s: replace(s, regularisation=s.regularisation / 100)
    return found


def first_shapes(task: Task, complex_signals: bool) -> list[Shape]:
    """The linear model's span before the curve, after it, and on both sides."""
    window, peak, options = task.window, task.peak, task.options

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
    if window.error > 0.5 * task.split.constant_error:  # nor how long it is, if that is before the curve
        shapes.append(shape(min(first, max(peak - 8, 0)), (LONGEST_PAIR // 4, 1)))
    return shapes


def second_shapes(shape: Shape, options: Options) -> list[Shape]:
    """For a fresh start: the same shape, and one with room on both sides of the curve."""
    if options.taps or options.lookahead is not None:
        return [shape]
    length = min(max(shape.taps), LONGEST_PAIR // 2)
    lead = (shape.anchor - options.earliest(min(shape.delay, shape.anchor - length // 3))) // 2
    even = replace(shape, taps=(max(shape.taps[0], length), max(shape.taps[1], length)), leads=(lead, lead))
    return list(dict.fromkeys([shape, even]))


def causal_shapes(shape: Shape, options: Options) -> list[Shape]:
    """Without the look-ahead, which either filter or both may give up."""
    shapes, excess = [], -shape.delay
    for first in {0, excess // 2, excess}:
        cuts = (first, excess - first)
        leads = (shape.leads[0] - cuts[0], shape.leads[1] - cuts[1])
        taps = shape.taps if options.taps else (max(shape.taps[0] - cuts[0], 1), max(shape.taps[1] - cuts[1], 1))
        shapes.append(replace(shape, leads=leads, taps=taps))
    return shapes
