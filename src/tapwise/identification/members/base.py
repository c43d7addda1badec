"""What every kind of model offers to the committee."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.filters.base import Filter
from tapwise.fitting.records import Record, filled
from tapwise.identification.folds import Folds


class Member(Protocol):
    """A fitted model, in the signals' units."""

    @property
    def size(self) -> int:
        """The number of real parameters."""

    @property
    def first_lag(self) -> int:
        """Negative if it looks ahead."""

    @property
    def models_disturbance(self) -> bool: ...

    @property
    def choices(self) -> dict[str, Any]:
        """Its family and sizes, under the names of `identify`'s options."""

    @property
    def response(self) -> Array:
        """Its free run through the records that it was fitted to. It is NaN where the input does not decide it."""

    def respond(self, x: Array) -> Array:
        """To another input, which begins as the first record does."""

    def refitted(self, folds: Folds, fold: int | None) -> "Member":
        """The same form of model, taken further on these records without this fold."""

    def as_filter(self, records: Sequence[Record], flat: bool, lookahead: int = 0) -> Filter:
        """Ready to go on from the end of these records, whose input comes `lookahead` samples early.

        `flat` says that the target has one axis.
        """


class Lineage(NamedTuple):
    """Ever larger models, each grown from the one before it."""

    members: Iterator[Member]
    unasked: int  # so many are fitted before the lineage has to show that it gains


def is_linear(member: Member) -> bool:
    return not (member.choices.get("branches") or member.choices.get("curves"))


def finite_response(x: Array, first_lag: int, memory: int, run: Callable[[Array], Array]) -> Array:
    """Of a model whose `run` needs `memory` samples before its output is right. Outside a record the input is held."""
    return run(x[np.clip(np.arange(-first_lag - memory, len(x) - first_lag), 0, len(x) - 1)])[memory:]


def decided(member: Member, folds: Folds, memory: int) -> Array:
    """An FIR model's `response`. On a short record, the end of a long memory goes without its input."""
    responses = [member.respond(x) for x, _ in folds.records]
    for y in responses:
        y[: max(member.first_lag, 0) + np.clip(memory + min(member.first_lag, 0), 0, len(y) // 8)] = np.nan
        y[max(len(y) + member.first_lag, 0) :] = np.nan
    return np.concatenate(responses)


def complete_records(records: Sequence[Record], flat: bool) -> list[tuple[Array, Array]]:
    """As a filter takes them."""
    return [(x, filled(d)[:, 0] if flat else filled(d)) for x, d in records]
