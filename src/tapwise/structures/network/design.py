"""The shape of a network, and how its memory is laid out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tapwise.activations import Activation, Curve
from tapwise.activations.base import Identity
from tapwise.engine.arrays import Array, aligned_zeros, real_view
from tapwise.engine.delay_line import ROOM, delay_line
from tapwise.structures.network.layer import PARTIALS, Layer, Source
from tapwise.structures.network.structure import Exact, Network, Streamed

PARTS = ("taps", "biases", "activations")


@dataclass(frozen=True)
class Design:
    """Everything about a network but its weights. Each tuple but `units` has an entry for each layer."""

    units: tuple[int, ...]  # the inputs, then each layer's
    taps: tuple[int, ...]
    activations: tuple[Activation | None, ...]
    complex: bool = False
    conjugate: bool = False  # the first layer also sees the inputs' conjugates
    frozen: frozenset[tuple[str, int]] = frozenset()  # (part, layer)

    @property
    def layers(self) -> range:
        return range(len(self.taps))

    @property
    def memory(self) -> int:
        """How many past samples an output depends on."""
        return sum(self.taps) - len(self.taps)

    def inputs(self, layer: int) -> int:
        return self.units[layer] * (2 if self.conjugate and layer == 0 else 1)

    def curve(self, layer: int) -> Array:
        """A unit's initial curve parameters."""
        activation = self.activations[layer]
        return activation.initial(self.complex) if activation else np.zeros(0)

    def shape(self, layer: int) -> tuple[int, int]:
        return self.units[layer + 1], 1 + self.taps[layer] * self.inputs(layer) + len(self.curve(layer))

    @property
    def size(self) -> int:
        """The number of weights."""
        return sum(units * width for units, width in map(self.shape, self.layers))

    @property
    def unknowns(self) -> int:
        """The number of real parameters."""
        return self.size * (2 if self.complex else 1)

    def free(self, layer: int) -> tuple[bool, bool, bool]:
        taps, biases, curves = ((name, layer) not in self.frozen for name in PARTS)
        activation = self.activations[layer]
        return taps, biases, curves and activation is not None and activation.adaptive

    def tables(self, weights: Array) -> list[Array]:
        """Views of a flat array, (units, weights of a unit) for each layer."""
        shapes = [self.shape(layer) for layer in self.layers]
        pieces = np.split(weights, np.cumsum([units * width for units, width in shapes])[:-1])
        return [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]

    def split(self, weights: Array) -> list[tuple[Array, Array, Array]]:
        """Views of a flat array for each layer: taps (units, inputs, taps), biases, curve parameters."""
        views = []
        for layer, table in enumerate(self.tables(weights)):
            end = 1 + self.taps[layer] * self.inputs(layer)
            taps = table[:, 1:end].reshape(len(table), self.taps[layer], -1).transpose(0, 2, 1)
            views.append((taps, table[:, 0], table[:, end:]))
        return views

    def learned(self) -> Array:
        """Which real parameters are learned."""
        mask = np.zeros(self.size, complex if self.complex else float)
        for layer, parts in enumerate(self.split(mask)):
            for part, free in zip(parts, self.free(layer), strict=True):
                part[:] = free * (1 + 1j) if self.complex else free
            if isinstance(self.activations[layer], Curve):
                parts[2][:] = parts[2].real
        return real_view(mask) != 0

    def build(self, dtype: DTypeLike, window: int | None = None, reading: str = "exact") -> Network:
        """A network at unit levels, with zero taps and initial curves."""
        weights, slopes = aligned_zeros(self.size, dtype), aligned_zeros(self.size, dtype)
        real = weights.real.dtype
        windows = [min(taps, window or taps) for taps in self.taps]
        constrained = self._constrained_taps()
        powers = np.zeros((sum(map(len, constrained)), 2))
        layer_powers = np.split(powers, np.cumsum([len(units) for units in constrained])[:-1])

        lines = []
        below: Any = Source(np.zeros(self.units[0], dtype), np.ones(self.units[0], real))
        for layer, (table, table_slopes) in enumerate(zip(self.tables(weights), self.tables(slopes), strict=True)):
            activation, units = self.activations[layer], len(table)
            kernel = activation.compiled(self.complex) if activation else Identity()
            ages = 1 + sum(taps - 1 for taps in self.taps[layer + 1 :])
            lines.append(delay_line(self.taps[layer] + ages - 1, self.inputs(layer), dtype))
            below = Layer(
                below=below,
                activation=kernel,
                line=lines[-1],
                memory=delay_line(ages if activation else 0, units * (PARTIALS + kernel.width()), dtype),
                table=table,
                slopes=table_slopes,
                powers=layer_powers[layer],
                deltas=np.zeros((units, ages), dtype),
                incoming=aligned_zeros(units * ages, dtype),
                past_deltas=delay_line(0 if reading == "exact" else windows[layer], units, dtype),
                path_gains=np.zeros((units, 2)),
                curve_prior=activation.prior(self.complex) if activation else np.zeros((0, 0)),
                taps=self.taps[layer],
                window=windows[layer],
                lag=sum(upper - 1 for upper in windows[layer + 1 :]),
                free=self.free(layer),
            )
        for layer, (_, _, curves) in enumerate(self.split(weights)):
            curves[:] = self.curve(layer)
        return Network(
            top=below,
            entrance=lines[0],
            quiet=np.zeros(1),
            reading=Exact(window is None) if reading == "exact" else Streamed(reading == "wan"),
            weights=weights,
            coordinates=real_view(weights),
            slopes=slopes,
            real_slopes=real_view(slopes),
            block=aligned_zeros(ROOM * self.units[-1], dtype),
            offset=np.zeros(self.units[-1], dtype),
            scale=np.ones(self.units[-1], real),
            constrained=np.array([unit for units in constrained for unit in units], int).reshape(-1, 2),
            powers=powers,
        )

    def _constrained_taps(self) -> list[list[tuple[int, int]]]:
        """For each layer, where among the real parameters lie the taps that set the level of a spline's input."""
        parts = 2 if self.complex else 1
        constrained = []
        for layer, (taps, _, _) in enumerate(self.split(np.arange(self.size))):
            free, activation = self.free(layer), self.activations[layer]
            held = free[0] and free[2] and activation is not None and activation.span is not None
            constrained.append([(unit.min() * parts, unit.size * parts) for unit in taps] if held else [])
        return constrained
