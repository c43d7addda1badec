"""The shapes of nonlinear model that the search considers, and the moves between them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tapwise.identification.linear import Window
from tapwise.identification.options import Options

LONGEST_PAIR = 128  # taps; a longer response is first tried with a short filter before the curve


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


Move = Callable[[Shape], Shape]


def _resize(layer: int, front: bool, grow: bool) -> Move:
    """Lengthen or shorten one end of one filter."""

    def move(shape: Shape) -> Shape:
        leads, taps = list(shape.leads), list(shape.taps)
        if grow:
            change = (
                max(2, min(leads[layer], taps[layer] // 2), taps[layer] // 12)
                if front
                else max(2, taps[layer] // 2)
            )
        else:
            change = -min(max(taps[layer] // (8 if front else 4), 1), taps[layer] - 1)
        taps[layer] += change
        leads[layer] += change * front
        return replace(shape, leads=(leads[0], leads[1]), taps=(taps[0], taps[1]))

    return move


def moves(options: Options, complex_signals: bool, grow: bool) -> dict[str, Move]:
    """The changes of shape that the user has left open."""
    found: dict[str, Move] = {}
    for layer in () if options.taps else (0, 1):
        found[f"end {layer}"] = _resize(layer, False, grow)
        if options.lookahead is None:
            found[f"front {layer}"] = _resize(layer, True, grow)
    if options.intervals is None:
        found["curve"] = lambda s: replace(
            s, intervals=min(2 * s.intervals, 96) if grow else max(s.intervals // 2, 3)
        )
    if complex_signals and options.conjugate is None:
        found["conjugate"] = lambda s: replace(s, conjugate=grow)
    if grow and options.regularisation is None:
        found["firmer"] = lambda s: replace(s, regularisation=s.regularisation * 10)
        found["looser"] = lambda s: replace(s, regularisation=s.regularisation / 30)
    return found


def first_shapes(window: Window, peak: int, options: Options, complex_signals: bool) -> list[Shape]:
    """The linear model's span, shared out in several ways between the two filters."""
    first = window.first
    if options.lookahead is None:  # a periodic input makes any look-ahead seem useful, so begin with little
        first = options.earliest(int(np.clip(first, min(peak, 0) - 8, peak - 2)))
    length = max(window.first + window.taps - first, peak - first + 1, 3)
    pair = length if length <= LONGEST_PAIR else LONGEST_PAIR // 4
    sizes = [(1, length), (length, 1), (pair, length)]
    if options.taps:
        sizes = [(options.taps[0], options.taps[1])]
        if options.lookahead is None:
            first = options.earliest(max(first, peak - (sum(options.taps) - 2) // 2))
    return [
        Shape(
            anchor=peak,
            leads=(share := (peak - first) * taps[0] // sum(taps), peak - first - share),
            taps=taps,
            branches=options.branches or 1,
            intervals=options.intervals or (6 if complex_signals else 12),
            conjugate=bool(options.conjugate),
            regularisation=1.0 if options.regularisation is None else options.regularisation,
        )
        for taps in sizes
    ]
