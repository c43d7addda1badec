"""What a kind of model offers to the search."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.filters.base import Filter
from tapwise.fitting.records import filled
from tapwise.identification.options import Options
from tapwise.identification.split import Split


class Candidate(Protocol):
    """A fitted model. Parts are those of the `Split` that it was found on."""

    @property
    def size(self) -> int:
        """The number of real parameters."""

    @property
    def first_lag(self) -> int:
        """Negative if it looks ahead."""

    @property
    def fitted_error(self) -> float:
        """Its error power where it was fitted, relative to the target's level: the geometric mean over the targets."""

    def response(self, part: Array) -> Array:
        """Its free run at the samples of a part."""

    def refitted(self, part: Array, effort: float) -> "Candidate":
        """The same form of model, taken further on another part. `effort` is 1 for the last fit."""

    def as_filter(self, flat: bool) -> Filter:
        """Ready to go on from the end of the last record. `flat` says that the target has one axis."""

    def choices(self) -> dict[str, Any]:
        """Its sizes, under the names of `identify`'s options."""


class Window(NamedTuple):
    """A linear FIR model, and its error power on the choosing part relative to the target's level."""

    first: int
    taps: int
    ridge: float
    error: float


@dataclass(frozen=True)
class Task:
    """What every family is given."""

    split: Split
    options: Options
    peak: int  # the lag at which the response is strongest
    window: Window  # the best linear FIR model


class Offer(NamedTuple):
    kind: str  # an offer replaces the family's earlier one of the same kind
    candidate: Candidate
    spent: float  # the share of the family's budget that has gone


Family = Callable[[Task], Iterator[Offer]]  # offers its best so far after each step, and may be stopped at any


def finite_response(split: Split, part: Array, first_lag: int, memory: int, run: Callable[[Array], Array]) -> Array:
    """Of a model whose `run` needs `memory` samples before its output is right. Outside a record the input is held."""
    responses = []
    for index, start, stop in split.stretches(part):
        x = split.records[index].x
        responses.append(
            run(x[np.clip(np.arange(start - first_lag - memory, stop - first_lag), 0, len(x) - 1)])[memory:]
        )
    return np.concatenate(responses)


def complete_records(split: Split, flat: bool) -> list[tuple[Array, Array]]:
    """As a filter takes them."""
    return [(x, filled(d)[:, 0] if flat else filled(d)) for x, d in split.records]
