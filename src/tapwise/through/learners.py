"""Learners behind a plant. Their outputs are the drives, and their errors may be compensated, as in `Behind`."""

from typing import Any

import numpy as np

from tapwise.engine.arrays import Array, State
from tapwise.engine.drivers import simulate
from tapwise.engine.meter import Meter
from tapwise.model.stages import Taps
from tapwise.rules import Gradient, Rule
from tapwise.rules.base import Problem
from tapwise.runtime import model_file
from tapwise.runtime.playback import Playback
from tapwise.runtime.runner import Learner
from tapwise.through.centring import running_mean
from tapwise.through.filtered_x import Controller, FusedSweep, filtered_x
from tapwise.through.plant import Plant
from tapwise.through.port import UNLIMITED, port
from tapwise.through.structure import Behind, behind

MOST_NUMBERS = 1 << 25  # of derivatives that a plant's delay lines hold


class Driving(Learner):
    """`structure` is the filter's own, and `whole` has the plant too."""

    def __init__(self, whole: Any, rule: Rule, meter: Meter, plant: Plant, curves: Array, driver: Any = None) -> None:
        size = whole.unknowns().size
        compiled = rule.compiled(Problem(whole, plant.targets, meter.guarding, curves))
        passing = size * plant.drives * (4 if whole._linear() and plant.is_path else min(plant.length, 4096))
        super().__init__(whole, compiled, meter, (rule.cost(size) + passing) * plant.targets, driver)
        self.whole, self.structure, self.drives, self.targets = whole, whole.inner, plant.drives, plant.targets
        self.ceiling = whole.port.status["ceiling"]
        # Through FIR paths the output keeps their biases, and otherwise `Behind` takes all of its mean.
        biases = 0.0 if isinstance(whole, Behind) else whole.plant.biases
        self.target_mean = running_mean(plant.targets, whole.weights.dtype, biases)

    @property
    def ignores_offsets(self) -> bool:
        return self.target_mean._is_on()

    def ignore_offsets(self) -> None:
        self.target_mean._switch_on()
        if isinstance(self.whole, Behind):
            self.whole.mean._switch_on()

    def drive(self, twin: Any, x: Array) -> Array:
        """The drives from the present weights. They are run in `twin`, so that the learner stays where it is."""
        model_file.restore(twin._state(), self.structure._state())
        drives = np.empty((len(x), self.drives), x.dtype)
        self.simulator = self.simulator or simulate.bind(twin, x, drives)
        self.simulator(twin, x, drives)
        drives[~(abs(drives) <= self.ceiling[0] ** 0.5)] = 0
        return drives

    @property
    def unit(self) -> Array:
        return self.whole.scale

    def adapt(self, x: Array, d: Array, y: Array, e: Array, learn: Array, history: Array, every: int) -> None:
        self._connect(x[:0], y, learn)
        super().adapt(x, self.target_mean._centred(d, learn), e, e, learn, history, every)

    def filter(self, x: Array, y: Array) -> None:
        """The plant's derivatives must keep in step, so this is `adapt` with nothing learned or held back."""
        d, ceiling = np.zeros((len(x), self.targets), x.dtype), self.ceiling[0]
        self.ceiling[0] = UNLIMITED
        try:
            self.adapt(x, d, y, d, np.zeros(len(x), bool), np.zeros((0, self.size), x.dtype), 0)
        finally:
            self.ceiling[0] = ceiling

    def _connect(self, inputs: Array, drives: Array, learn: Array) -> None:
        """Tell the structure where this call's signals are."""
        driver, whole, rule, meter = self.parts
        whole.port.status["at"] = 0
        port = whole.port._replace(inputs=inputs, drives=drives, learn=learn)
        self.parts = driver, whole._replace(port=port), rule, meter

    def rest(self) -> None:
        self.whole._rest()

    def state(self) -> State:
        return super().state() | {"structure": self.whole._state(), "target_mean": self.target_mean._state()}

    def verify(self) -> None:
        self.meter._verify()
        self.whole._verify()


def driving(learner: Learner, rule: Rule, plant: Plant, scale: Array | float, curves: Array) -> Driving:
    """A nonlinear filter's learner, behind a plant. `scale` is the unit of each error."""
    inner = learner.structure
    _check_size(inner.unknowns().size, plant)
    compensated = learner.meter.relative or not isinstance(rule, Gradient)
    whole = behind(inner, plant, port(inner.weights.dtype, plant.gain), scale, compensated)
    driven = Driving(whole, rule, learner.meter, plant, curves)
    if learner.meter.relative and not plant.passes_constants:  # or else its biases cancel them
        driven.ignore_offsets()
    return driven


class LinearDriving(Driving):
    def __init__(self, inner: Controller, rule: Rule, meter: Meter, plant: Plant) -> None:
        dtype, inputs, descends = inner.weights.dtype, inner.line.channels, isinstance(rule, Gradient)
        outlet, driver = port(dtype, plant.gain, meter.guarding), None
        compensated = meter.guarding or not descends
        whole: Any
        if plant.is_path:
            whole = filtered_x(inner, plant, outlet, compensated)
            if isinstance(rule, Gradient) and whole.line.channels == 1 and not (rule.leakage or rule.sign_data):
                driver = FusedSweep()
        else:
            if dtype.kind == "c" and not descends:
                raise ValueError("for complex signals through a nonlinear plant, use NLMS or a nonlinear filter")
            _check_size(inner.coordinates.size, plant)
            whole = behind(inner, plant, outlet, 1.0, compensated)
        super().__init__(whole, rule, meter, plant, np.zeros(0, int), driver)
        self.paths = plant.targets * plant.drives
        # From one input to its x' for each target and drive.
        reference = Taps(plant.response.reshape(self.paths, 1, -1), np.zeros(self.paths))
        self.references = [Playback([reference], np.zeros(1), dtype) for _ in range(inputs)]
        self.reference_mean = running_mean(self.paths * inputs, dtype)

    def ignore_offsets(self) -> None:
        super().ignore_offsets()
        self.reference_mean._switch_on()

    def adapt(self, x: Array, d: Array, y: Array, e: Array, learn: Array, history: Array, every: int) -> None:
        filtered = np.empty((len(x), self.paths, x.shape[1]), x.dtype)
        for channel, reference in enumerate(self.references):
            reference.filter(x[:, channel : channel + 1], filtered[:, :, channel])
        filtered = self.reference_mean._centred(filtered.reshape(len(x), self.paths * x.shape[1]), learn)
        self._connect(x, y, learn)
        Learner.adapt(self, filtered, self.target_mean._centred(d, learn), e, e, learn, history, every)

    def response(self) -> tuple[Array, Array]:
        return self.structure._taps().copy(), np.zeros(self.drives, self.structure.weights.dtype)

    def begin_from(self, taps: Array, biases: Array) -> None:
        self.structure._taps()[:], self.ceiling[0] = taps, UNLIMITED
        self.meter._trust()
        if self.meter.levels["input"][0] and self.meter.guarding:
            self.rule._begin(self.meter)

    def rest(self) -> None:
        super().rest()
        for reference in self.references:
            reference.rest()

    def state(self) -> State:
        references = {str(k): each.state() for k, each in enumerate(self.references)}
        return super().state() | {"references": references, "reference_mean": self.reference_mean._state()}


def _check_size(unknowns: int, plant: Plant) -> None:
    if unknowns * (held := plant.held_samples) > MOST_NUMBERS:
        raise ValueError(f"{unknowns:,} parameters through {held:,} taps of a plant are too many: lower taps")
