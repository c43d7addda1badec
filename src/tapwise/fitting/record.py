"""A record to fit to, and the sums over it that Gauss-Newton needs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tapwise.engine.arrays import Array, Part, double
from tapwise.engine.compiler import Kernel
from tapwise.engine.drivers import simulate
from tapwise.engine.vectors import copy, row, span

BLOCK = 1 << 14  # samples simulated at once
JACOBIAN_NUMBERS = 1 << 17  # held at once: few enough to stay in the cache


@Kernel
def _linearise(structure: Part, x: Array, d: Array, y: Array, rows: Array) -> None:
    """Fill `rows` with [Jacobian, residual] for each equation of each sample."""
    equations = structure.equations()
    for n in range(len(x)):
        structure.forward(row(x, n), y)
        for channel in range(y.size):
            y[channel] = d[n, channel] - y[channel]
        for index in range(equations):
            jacobian, target = structure.jacobian(index), row(rows, n * equations + index)
            copy(span(target, 0, jacobian.size), jacobian)
            target[jacobian.size] = structure.residual(y, index)


@dataclass(frozen=True)
class Record:
    """Aligned signals, and the stretches whose errors count. Each has at least `memory` samples before it."""

    x: Array
    d: Array
    stretches: tuple[tuple[int, int], ...]
    memory: int

    @classmethod
    def whole(cls, x: Array, d: Array, memory: int) -> Self:
        return cls(x, d, ((memory, len(x)),), memory)

    @property
    def samples(self) -> int:
        return sum(stop - start for start, stop in self.stretches)

    @property
    def dtype(self) -> np.dtype:
        return double(self.x.dtype)

    def excerpt(self, samples: int) -> Self:
        """About so many samples: the loudest piece, and others spread over what is not silent."""
        if self.samples <= 1.5 * samples:
            return self
        length = min(max(8 * self.memory, samples // 8), samples)
        pieces = [(at, min(at + length, stop)) for start, stop in self.stretches for at in range(start, stop, length)]
        swings = np.array([self.x[start:stop].var(0).sum() * (stop - start) for start, stop in pieces])
        alive = np.flatnonzero(swings >= 0.01 * np.quantile(swings, 0.95))
        spread = alive[np.linspace(0, len(alive) - 1, max(samples // length - 1, 1)).astype(int)]
        return replace(self, stretches=tuple(pieces[k] for k in sorted({*spread, swings.argmax()})))

    def blocks(self, network: Part, length: int) -> Iterator[tuple[Array, Array]]:
        """Each stretch in blocks, after running the network over the samples before it."""
        for start, stop in self.stretches:
            self.respond(network, self.x[start - self.memory : start])
            for at in range(start, stop, length):
                part = slice(at, min(at + length, stop))
                yield (np.ascontiguousarray(self.x[part], self.dtype), np.ascontiguousarray(self.d[part], self.dtype))

    def respond(self, network: Part, x: Array) -> Array:
        y = np.empty((len(x), self.d.shape[1]), self.dtype)
        simulate(network, np.ascontiguousarray(x, self.dtype), y)
        return y

    def errors(self, network: Part) -> Array:
        """The error energy of each output, in units of its own level."""
        total = np.zeros(self.d.shape[1])
        for x, d in self.blocks(network, BLOCK):
            e = d - self.respond(network, x)
            total += np.vecdot(e.T, e.T).real
        return total / network.scale**2

    def linearise(self, network: Part) -> tuple[Array, Array]:
        """J'J and J'e, for the real unknowns."""
        size = network.coordinates.size
        equations = self.d.shape[1] * (2 if self.dtype.kind == "c" else 1)
        length = max(JACOBIAN_NUMBERS // (size + 1), 512, 4 * size) // equations + 1
        rows, y = np.empty((length * equations, size + 1)), np.empty(self.d.shape[1], self.dtype)
        fill = _linearise.bind(network, y[None], y[None], y, rows)
        products = np.zeros((size + 1, size + 1))
        for x, d in self.blocks(network, length):
            fill(network, x, d, y, rows)
            used = rows[: len(x) * equations]
            products += used.T @ used
        return products[:size, :size], products[:size, size]
