"""A weighted average of filters, which is what `identify` returns where no one model is as good."""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from tapwise.engine.arrays import Array, State
from tapwise.engine.checks import check_count
from tapwise.filters.base import Filter, Pairs
from tapwise.filters.results import Traits
from tapwise.fitting.records import Record
from tapwise.model.stages import Chain, Stage, Sum
from tapwise.runtime.runner import Diverged, Runner
from tapwise.signals.checks import Layout, given_records

MOST_MEMBERS = 32


@dataclasses.dataclass(eq=False)
class Committee(Filter):
    """Several filters that each learn the whole target. The output is their weighted average.

    Args:
        members: Filters that can be frozen and that do not look ahead. Only their settings are taken.
        shares: The weight of each member, or a row for each with its weight in each output. By default all are equal.
        delay: A dead time before all the members. If negative, they look ahead and results come that much late.

    >>> import numpy as np, tapwise as tw
    >>> x = np.random.default_rng(0).normal(size=500)
    >>> f = tw.Committee([tw.NLMS(1), tw.NLMS(2)], shares=[0.25, 0.75]).fit(x, 2 * x)
    >>> f.predict([1.0]).round(3), f.member(1).weights.round(3) + 0
    (array([2.]), array([2., 0.]))
    """

    members: Sequence[Filter]
    shares: ArrayLike | None = None
    delay: int = 0

    @property
    def traits(self) -> Traits:
        return Traits(*(all(each) for each in zip(*(member.traits for member in self.members), strict=True)))

    @property
    def weights(self) -> tuple[Any, ...]:
        """Those of each member."""
        return tuple(member.weights for member in self._live())

    @property
    def parameter_count(self) -> int:
        """How many real numbers describe the model."""
        return sum(member.parameter_count for member in self._live())

    @property
    def input_range(self) -> Array | None:
        """As `Filter.input_range`: that of the first nonlinear member."""
        return next((limits for member in self._live() if (limits := member.input_range) is not None), None)

    def member(self, index: int) -> Filter:
        """A copy of one member, with what it has learned. The committee's own `delay` is not part of it."""
        return copy.deepcopy(self._live()[index])

    def adopt(self, members: Sequence[Filter], records: Pairs) -> Self:
        """Go on as if `fit` had made these members from these records, which they have met after `delay`."""
        return self._fit_by(lambda _, layout: self._average(members, layout), given_records(None, None, records))

    def _check(self) -> None:
        if not isinstance(self.members, list | tuple) or not all(isinstance(each, Filter) for each in self.members):
            raise ValueError(f"members must be a list of filters, not {self.members!r}")
        check_count("the number of members", len(self.members), 1, MOST_MEMBERS)
        for member in self.members:
            if member.latency or member._plant or not member._freezable or isinstance(member, Committee):
                raise ValueError(f"{member!r} cannot be a member: it must be one model, with no latency or plant")
        self.members = tuple(dataclasses.replace(member) for member in self.members)
        shares = self._shares() if np.asarray(self.shares).dtype.kind in "iuf" or self.shares is None else np.zeros(0)
        if shares.ndim != 2 or len(shares) != len(self.members) or not np.isfinite(shares).all():
            raise ValueError(f"shares must have a finite number, or a row, for each of {len(self.members)} members")
        self.shares = None if self.shares is None else np.array(self.shares, float).tolist()

    def _shares(self) -> Array:
        """(members, 1) or (members, outputs)."""
        shares = np.full(len(self.members), 1 / len(self.members)) if self.shares is None else self.shares
        return np.array(shares, float, ndmin=2).T if np.ndim(shares) < 2 else np.array(shares, float)

    def _live(self) -> Sequence[Filter]:
        runner: Any = self._opened().runner
        return runner.members

    def _average(self, members: Sequence[Filter], layout: Layout) -> "Average":
        return Average(members, self._shares().astype(np.finfo(layout.dtype).dtype))

    def _layout(self, x: Array, d: Array | None) -> Layout:
        layout = super()._layout(x, d)
        if (columns := self._shares().shape[1]) > 1 and d is not None and layout.outputs != columns:
            raise ValueError(f"d has {layout.outputs} channels, but shares has {columns} columns")
        return layout._replace(outputs=columns, flat=False) if columns > 1 else layout

    def _opened_members(self, layout: Layout) -> list[Filter]:
        members = copy.deepcopy(list(self.members))
        for member in members:
            member._stream = member._open(layout)
        return members

    def _build(self, layout: Layout) -> Runner:
        return self._average(self._opened_members(layout), layout)

    def _fit(self, records: list[Record], layout: Layout) -> Runner:
        return self._average([member.fit(records=records) for member in self._opened_members(layout)], layout)

    def _found_by_fit(self, records: list[Record]) -> dict[str, Any]:
        return {"members": [member.findings for member in self._live()]}

    def _stages(self) -> list[Stage]:
        chains, findings = [], self.findings.get("members", [{}] * len(self.members))
        for member, found in zip(self._live(), findings, strict=True):
            member.findings = found
            chain = member._chain(member._opened())
            first: Any = chain.stages[0]
            first = dataclasses.replace(first, first_lag=first.first_lag + self.delay)
            chains.append(Chain((first, *chain.stages[1:]), chain.resting_input))
        shares = self._shares()
        return [Sum(tuple(chains), shares if shares.shape[1] > 1 else shares[:, 0])]

    def _advice(self) -> str:
        return "a member's step or drift is too large"


class Average(Runner):
    """Each member learns from its own error, so they stay as unlike each other as they began."""

    def __init__(self, members: Sequence[Filter], shares: Array) -> None:
        self.members, self.shares = members, shares
        self.streams = [member._opened() for member in members]
        self.cost = sum(stream.runner.cost for stream in self.streams)
        self.size = sum(stream.runner.size for stream in self.streams)
        self.count = np.zeros((), np.int64)

    @property
    def samples(self) -> int:
        return int(self.count)

    @samples.setter
    def samples(self, samples: int) -> None:
        self.count[()] = samples
        for stream in self.streams:
            stream.runner.samples = samples

    def adapt(self, x: Array, d: Array, y: Array, e: Array, learn: Array, history: Array, every: int) -> None:
        y[:], column = 0, 0
        for stream, share in zip(self.streams, self.shares, strict=True):
            try:
                output, _, rows = stream.adapt(x, d, learn, every)
            except Diverged:
                self.samples = stream.runner.samples
                raise
            y += share * output
            history[: len(rows), column : column + stream.runner.size] = rows
            column += stream.runner.size
        np.subtract(d, y, out=e)
        self.count += len(x)

    def filter(self, x: Array, y: Array) -> None:
        y[:] = sum(share * stream.filter(x) for stream, share in zip(self.streams, self.shares, strict=True))
        self.count += len(x)

    def rest(self) -> None:
        for stream in self.streams:
            stream.rest()

    def offset(self) -> Array | float:
        return self.streams[0].runner.offset()

    def state(self) -> State:
        return {"samples": self.count, **{str(k): stream.state() for k, stream in enumerate(self.streams)}}

    def expect(self, saved: State) -> None:
        for k, stream in enumerate(self.streams):
            stream.runner.expect(saved.get(str(k), {}).get("learned", {}))

    def verify(self) -> None:
        for stream in self.streams:
            stream.runner.verify()
