"""Nonlinear filters: networks with FIR synapses and adaptive activations."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tapwise.activations import Activation, Spline
from tapwise.engine.arrays import Array, double
from tapwise.engine.checks import check_count, check_flag
from tapwise.engine.meter import meter
from tapwise.filters.results import Traits
from tapwise.filters.structured import StructuredFilter
from tapwise.fitting.network.fitter import fit_network
from tapwise.fitting.records import Record
from tapwise.fitting.simulation import Estimate
from tapwise.model.stages import Curves, Stage, Taps
from tapwise.rules import Gradient
from tapwise.rules.base import Problem
from tapwise.runtime import model_file
from tapwise.runtime.runner import Learner
from tapwise.signals.checks import MOST_CHANNELS, Layout, fixed_numbers
from tapwise.structures.levels import Level
from tapwise.structures.network import starts
from tapwise.structures.network.design import PARTS, Design
from tapwise.structures.network.structure import Network
from tapwise.structures.network.units import set_levels, to_network_units, to_signal_units

MOST_LAYERS, MOST_TAPS, MOST_WEIGHTS = 8, 1 << 16, 1 << 20


class Layer(NamedTuple):
    """A copy of one layer, in the signals' units. Unit j gives
    `activation(biases[j] + sum over i of lfilter(taps[j, i], 1, input i), parameters[j])`."""

    taps: Array  # (units, inputs, taps); with conjugate=True the inputs' conjugates follow the inputs
    biases: Array
    activation: Activation | None
    parameters: Array  # (units, parameters of the activation)


@dataclass(eq=False, kw_only=True)
class NetworkFilter(StructuredFilter):
    """What the networks share."""

    starts: int = 8
    scale: Literal["auto"] | None = "auto"
    seed: int = 0
    conjugate: bool = False
    initial_weights: Sequence[ArrayLike | None] | None = None
    frozen: Sequence[str] = ()

    def _shape(self, layout: Layout) -> tuple[tuple[int, ...], tuple[int, ...], tuple[Activation | None, ...]]:
        """The units, taps and activations of the layers."""
        raise NotImplementedError

    @property
    def layers(self) -> list[Layer]:
        """What has been learned, as plain arrays."""
        stream = self._opened()
        design = self._design(stream.layout)
        pieces = to_signal_units(design, self._leader().structure)
        return [Layer(t, b, activation, p) for (t, b, p), activation in zip(pieces, design.activations, strict=True)]

    @property
    def weights(self) -> tuple[Array, ...]:
        """Each layer's taps in `scipy.signal.lfilter` order: (taps,), or (units, inputs, taps)."""
        return tuple(layer.taps[0, 0] if layer.taps.shape[:2] == (1, 1) else layer.taps for layer in self.layers)

    @property
    def traits(self) -> Traits:
        return Traits(scale_free=self.scale == "auto" and self._shape(self._plainest())[2][-1] is None)

    def _stages(self) -> list[Stage]:
        """In double precision: folding a large offset into single-precision biases would lose digits."""
        design, stages = self._design(self._opened().layout), list[Stage]()
        network = self._leader().structure
        layers = to_signal_units(
            design, network._replace(weights=network.weights.astype(double(network.weights.dtype)))
        )
        ranges = np.array(self.findings["curve_ranges"], float) if "curve_ranges" in self.findings else None
        for number, ((taps, biases, parameters), activation) in enumerate(zip(layers, design.activations, strict=True)):
            stages.append(Taps(taps, biases) if number else Taps(taps, biases, self.delay, self.conjugate))
            if activation:
                stages.append(Curves(activation, parameters, None if number else ranges))
        return stages

    def _plainest(self) -> Layout:
        return self._layout(np.zeros(0), None)

    def _check(self) -> None:
        super()._check()
        check_flag("conjugate", self.conjugate)
        self.frozen = (self.frozen,) if isinstance(self.frozen, str) else tuple(self.frozen)
        if self.initial_weights is not None:
            given = self.initial_weights
            self.initial_weights = tuple(None if w is None else fixed_numbers("initial_weights", w) for w in given)
        self._design(self._plainest())

    def _given(self) -> dict[int, Array]:
        return {k: np.array(w, ndmin=3) for k, w in enumerate(self.initial_weights or ()) if w is not None}

    def _layout(self, x: Array, d: Array | None) -> Layout:
        layout = super()._layout(x, d)
        if self.conjugate or any(map(np.iscomplexobj, self._given().values())):
            return layout._replace(dtype=np.result_type(layout.dtype, 1j))
        return layout

    def _design(self, layout: Layout) -> Design:
        units, taps, activations = self._shape(layout)
        frozen = set()
        for entry in self.frozen:
            match = re.fullmatch(rf"({'|'.join(PARTS)})(?:\[(\d+)\])?", str(entry))
            if not match or int(match[2] or 0) >= len(taps):
                raise ValueError(f"frozen takes {', '.join(PARTS)}, alone or with a layer as in taps[0], not {entry!r}")
            frozen |= {(match[1], layer) for layer in ([int(match[2])] if match[2] else range(len(taps)))}
        design = Design(units, taps, activations, layout.dtype.kind == "c", self.conjugate, frozenset(frozen))
        check_count("the number of weights (taps x units)", design.size, 1, MOST_WEIGHTS)
        check_count("units x the sum of taps", max(units) * sum(taps), 1, 4 * MOST_WEIGHTS)
        self.rule.check(False, True, design.unknowns, self.starts + 1)
        given = self._given()
        if self.initial_weights is not None and len(self.initial_weights) != len(taps):
            raise ValueError(f"initial_weights needs an entry for each of the {len(taps)} layers")
        for layer in design.layers:
            shape = (units[layer + 1], design.inputs(layer), taps[layer])
            if layer in given and given[layer].shape != shape:
                raise ValueError(f"initial_weights[{layer}] must have shape {shape}, not {given[layer].shape}")
            if ("taps", layer) in frozen and layer not in given:
                raise ValueError(f"frozen taps need values: give initial_weights[{layer}]")
        return design

    def _structure(self, layout: Layout) -> Network:
        rule, exact = self.rule, (None, "exact")
        way_back = (rule.window, rule.reading) if isinstance(rule, Gradient) else exact
        return self._design(layout).build(layout.dtype, *way_back)

    def _learner(self, layout: Layout) -> Learner:
        design, network = self._design(layout), self._structure(layout)
        rule = self.rule.compiled(Problem(network, layout.outputs, curves=self._curves(layout)))
        cost = self.rule.cost(design.unknowns) * layout.outputs + 4 * design.size * (design.memory + 10)
        return Learner(network, rule, meter(bool(self.scale), guarding=False, memory=design.memory), cost)

    def _curves(self, layout: Layout) -> Array:
        design = self._design(layout)
        return np.concatenate([curves.ravel() for _, _, curves in design.split(np.arange(design.size))])

    def _start(self, layout: Layout, index: int, levels: tuple[Level, Level] | None) -> Learner:
        design, learner = self._design(layout), self._learner(layout)
        if levels:
            set_levels(learner.structure, *levels)
        if self.scale is None and self.starts == 1:
            chosen = starts.small_random(design, self.seed)
        else:
            chosen = starts.single_taps(design, index, self.starts, self.seed, given=self._given().keys())
        given = to_network_units(design, learner.structure, self._given())
        for layer, (taps, _, _) in enumerate(design.split(learner.structure.weights)):
            taps[:] = given.get(layer, chosen[layer])
        learner.rest()
        return learner

    def _variants(self, layout: Layout, champion: Learner, most: int) -> list[Learner]:
        design, variants = self._design(layout), []
        for shift in starts.shifts(design)[:most] if not self._given() else ():
            learner = self._learner(layout)
            model_file.restore(learner.structure._model(), champion.structure._model())
            starts.pass_delay(design, learner.structure.weights, shift)
            learner.rest()
            variants.append(learner)
        return variants

    @property
    def _centred(self) -> bool:
        """Whether offsets may be taken out, which would change what given taps and frozen biases mean."""
        return not self._given() and not any(entry.startswith("biases") for entry in self.frozen)

    def _memory(self, layout: Layout) -> int:
        return self._design(layout).memory

    def _start_count(self, layout: Layout) -> int:
        return 1 if len(self._given()) == len(self._design(layout).taps) else int(self.starts)

    def _estimate(self, records: list[Record], layout: Layout) -> Estimate:
        return fit_network(self._design(layout), records, self._given(), self._centred, self.seed)

    def _run_in(self, learner: Learner, estimate: Estimate, x: Array) -> Array:
        return super()._run_in(learner, estimate, x)[-4 * sum(layer.taps for layer in learner.structure._layers()) :]


def _counts(name: str, values: Any, lengths: range, most: int) -> tuple[int, ...]:
    if not isinstance(values, Sequence | np.ndarray) or len(values) not in lengths:
        wanted = f"{lengths[0]}" if len(lengths) == 1 else f"{lengths[0]} to {lengths[-1]}"
        raise ValueError(f"{name} must be a sequence of {wanted} whole numbers, not {values!r}")
    for value in values:
        check_count(name, value, 1, most)
    return tuple(map(int, values))


def _check_activation(activation: Any) -> None:
    if activation is not None and not isinstance(activation, Activation):
        raise ValueError(f"activation must be None or an activation such as Spline(), not {activation!r}")


@dataclass(eq=False)
class FIRNetwork(NetworkFilter):
    """A multi-layer network with an FIR filter on every synapse (Birkett and Goubran).

    Args:
        units: The number of inputs, then of units in each layer; the last are the outputs.
        taps: The length of each layer's filters.
        activation: For every hidden layer, with a linear output. Or one entry for each layer, where
            None is linear; an output activation works in the target's own units.
        rule: `Kalman()`, or `Gradient()`, which is cheaper and slower to converge.
        starts: How many starts race at first, and again when the level or the plant changes. A race takes
            100 samples for each parameter, at `starts` times the cost at first and half that on average.
        conjugate: For complex signals, also filter the input's conjugate (I/Q imbalance).
        delay: Samples by which the input is delayed. If negative, the filter looks ahead and its results
            come that much late.
        through: A plant behind the filter: FIR taps, or a model. The error is then `d` less the plant's response.
        initial_weights: Taps for each layer as in `weights`, or None for a layer that starts as usual.
        frozen: Parts that are not learned: "taps", "biases" or "activations", of every layer or of one,
            as in "taps[0]".
        scale: "auto" works in any units, by listening to the first 100 samples or so before it learns
            from them. None gives the textbook equations, for signals of order one.
        seed: Of the starts that are random.

    >>> import numpy as np, tapwise as tw
    >>> x = np.random.default_rng(0).normal(size=4000)
    >>> d = np.convolve(np.tanh(x), [1, 0.5])[:-1]
    >>> f = tw.FIRNetwork(units=(1, 1, 1), taps=(2, 3))
    >>> print(f.adapt(x, d).error[-500:].std() < 0.01)
    True
    """

    units: Sequence[int]
    taps: Sequence[int]
    activation: Activation | Sequence[Activation | None] | None = field(default_factory=Spline)

    def _check(self) -> None:
        self.units = _counts("units", self.units, range(2, MOST_LAYERS + 2), MOST_CHANNELS)
        self.taps = _counts("taps", self.taps, range(len(self.units) - 1, len(self.units)), MOST_TAPS)
        if isinstance(self.activation, tuple | list):
            self.activation = tuple(self.activation)
            if len(self.activation) != len(self.taps):
                raise ValueError(f"activation needs an entry for each of the {len(self.taps)} layers")
        for activation in self.activation if isinstance(self.activation, tuple) else [self.activation]:
            _check_activation(activation)
        super()._check()

    def _layout(self, x: Array, d: Array | None) -> Layout:
        layout = super()._layout(x, d)
        return Layout(layout.dtype, self.units[0], self.units[-1], layout.flat and self.units[-1] == 1)

    def _shape(self, layout: Layout) -> tuple[tuple[int, ...], tuple[int, ...], tuple[Any, ...]]:
        each = self.activation
        activations = each if isinstance(each, tuple) else (each,) * (len(self.taps) - 1) + (None,)
        return tuple(self.units), tuple(self.taps), activations


@dataclass(eq=False)
class WienerHammerstein(NetworkFilter):
    """An FIR filter, a learned curve and another FIR filter, each filter with a bias.

    Args:
        taps: The lengths of the two filters. (1, n) is a Hammerstein model and (n, 1) a Wiener model.
        branches: How many such chains are summed.
        activation: The curve.
        rule: `Kalman()`, or `Gradient()`, which is cheaper and slower to converge.
        starts: How many starts race at first, and again when the level or the plant changes. A race takes
            100 samples for each parameter, at `starts` times the cost at first and half that on average.
        conjugate: For complex signals, also filter the input's conjugate (I/Q imbalance).
        delay: Samples by which the input is delayed. If negative, the filter looks ahead and its results
            come that much late.
        through: A plant behind the filter: FIR taps, or a model. The error is then `d` less the plant's response.
        initial_weights: Taps for each layer as in `weights`, or None for a layer that starts as usual.
        frozen: Parts that are not learned: "taps", "biases" or "activations", of every layer or of one,
            as in "taps[0]".
        scale: "auto" works in any units, by listening to the first 100 samples or so before it learns
            from them. None gives the textbook equations, for signals of order one.
        seed: Of the starts that are random.

    >>> import numpy as np, tapwise as tw
    >>> x = np.random.default_rng(0).normal(size=4000)
    >>> d = np.convolve(np.tanh(x), [1, 0.5])[:-1]
    >>> f = tw.WienerHammerstein(taps=(2, 3))
    >>> print(f.adapt(x, d).error[-500:].std() < 0.01)
    True
    """

    taps: Sequence[int]
    _: KW_ONLY
    branches: int = 1
    activation: Activation | None = field(default_factory=Spline)

    def _check(self) -> None:
        self.taps = _counts("taps", self.taps, range(2, 3), MOST_TAPS)
        check_count("branches", self.branches, 1, MOST_CHANNELS)
        _check_activation(self.activation)
        super()._check()

    def _layout(self, x: Array, d: Array | None) -> Layout:
        layout, given = super()._layout(x, d), self._given()
        inputs = given[0].shape[1] // (1 + self.conjugate) or 1 if 0 in given else layout.inputs
        outputs = len(given[1]) if 1 in given else layout.outputs
        return Layout(layout.dtype, inputs, outputs, layout.flat and outputs == 1)

    def _shape(self, layout: Layout) -> tuple[tuple[int, ...], tuple[int, ...], tuple[Any, ...]]:
        return (layout.inputs, int(self.branches), layout.outputs), tuple(self.taps), (self.activation, None)
