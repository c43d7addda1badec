"""The one form of both the plant's model and the predistorter: a nonlinear branch beside a linear bypass."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import fft

from tapwise.engine.arrays import Array
from tapwise.predistortion.blocks import Block, Convolution, Tangent
from tapwise.predistortion.linear import Response


@dataclass(frozen=True, eq=False)
class Cascade:
    """y = after(inner(before(x))) + bypass(x), where the inner blocks are a curve and its memory."""

    before: Convolution
    inner: tuple[Block, ...]
    after: Convolution
    bypass: Convolution
    parameters: Array

    @classmethod
    def starting(
        cls, before: Convolution, inner: tuple[Block, ...], after: Convolution, bypass: Convolution, dtype: np.dtype
    ) -> Self:
        size = sum(len(block.basis) for block in (before, *inner, after, bypass))
        return cls(before, inner, after, bypass, np.zeros(size, dtype))

    def at(self, parameters: Array) -> Self:
        return replace(self, parameters=parameters)

    def blocks(self) -> Iterator[tuple[Block, Array]]:
        """Each block with its numbers, the bypass last."""
        start = 0
        for block in (self.before, *self.inner, self.after, self.bypass):
            yield block, block.numbers(self.parameters[start : start + len(block.basis)])
            start += len(block.basis)

    def response(self, filter: Convolution) -> Response:
        return Response(dict(self.blocks())[filter], filter.lags[0])

    def signals(self, x: Array) -> list[Array]:
        """What enters each block of the branch, and then the cascade's output."""
        *branch, (bypass, taps) = self.blocks()
        signals = [x]
        for block, numbers in branch:
            signals.append(block.run(numbers, signals[-1]))
        signals[-1] += bypass.run(taps, x)
        return signals

    def __call__(self, x: Array) -> Array:
        return self.signals(x)[-1]

    def tangent(self, x: Array) -> Tangent:
        """About one period of the input."""
        *branch, bypass = (block.tangent(numbers, s) for (block, numbers), s in self._with_inputs(x))

        def tangent(changes: Array) -> Array:
            passed = bypass(changes)
            for each in branch:
                changes = each(changes)
            return changes + passed

        return tangent

    def jacobian(self, x: Array) -> Array:
        """The derivative of one period of the output by each real parameter, in single precision."""
        single = np.complex64 if np.iscomplexobj(x) else np.float32
        rows: Array = np.zeros((0, len(x)), single)
        for (block, numbers), s in self._with_inputs(x):
            if len(rows) and block is not self.bypass:
                rows = block.tangent(numbers, s)(rows)
            rows = np.concatenate([rows, by_real_parts(block.slopes(s.astype(single)).astype(single))])
        return rows

    def _with_inputs(self, x: Array) -> Iterator[tuple[tuple[Block, Array], Array]]:
        return zip(self.blocks(), [*self.signals(x)[:-1], x], strict=True)


def response_to(cascade: Cascade, x: Array, margin: int) -> Array:
    """Of a whole signal, with silence before and after it."""
    return cascade(np.pad(x, (0, fft.next_fast_len(len(x) + 4 * margin, True) - len(x))))[: len(x)]


def by_real_parts(rows: Array) -> Array:
    """Derivatives by complex parameters, as those by each one's real and imaginary part in turn."""
    return np.stack([rows, 1j * rows], axis=1).reshape(-1, rows.shape[-1]) if np.iscomplexobj(rows) else rows
