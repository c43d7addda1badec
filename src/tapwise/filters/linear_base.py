"""What the linear filters share: the FIR structure under any rule, and its least-squares fit."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar, Literal, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from tapwise.engine.arrays import Array, State
from tapwise.engine.checks import check_choice, check_count, check_flag, check_number
from tapwise.engine.meter import Meter, meter
from tapwise.filters.base import Filter, Pairs
from tapwise.filters.results import Traits
from tapwise.fitting.linear import pooled_equations
from tapwise.fitting.records import Record, joined, require_samples
from tapwise.model.stages import Stage, Taps
from tapwise.rules import Gradient, Rule
from tapwise.rules.base import Problem
from tapwise.runtime.joint import JointLearner
from tapwise.runtime.migration import upgraded_linear
from tapwise.runtime.rescaling import Rescaling, Scaled
from tapwise.runtime.runner import Learner, Runner, banked
from tapwise.signals.checks import Layout, fixed_numbers, given_records
from tapwise.structures.fir import FIR, fir
from tapwise.structures.levels import large_offset
from tapwise.structures.sweep import block_sweep
from tapwise.through.filtered_x import controller
from tapwise.through.learners import LinearDriving
from tapwise.through.loop import Loop
from tapwise.through.plant import Plant
from tapwise.through.rescaling import DriveRescaling

MOST_WEIGHTS = 1 << 22


@dataclass(eq=False)
class LinearFilter(Filter):
    """What the linear filters share."""

    taps: int
    _: KW_ONLY
    delay: int = 0
    initial_weights: ArrayLike | None = None
    scale: Literal["auto"] | None = "auto"
    # These two are settings of the filters that can have them.
    bias = False
    through = cast(Any, None)
    _largest_step: ClassVar[tuple[float, str]] = (2, "()")  # of a filter that has a `step`, and the range's ends
    _joint: ClassVar[bool] = False  # whether one learner serves all the outputs

    def _rule(self) -> Rule:
        raise NotImplementedError

    @property
    def weights(self) -> Array:
        """A copy of the taps in `scipy.signal.lfilter` order: (taps,), or (outputs, inputs, taps).

        Assigning to it replaces them, and the rule starts afresh from there. The biases, the delay line and the
        levels are kept. Before the first call it sets `initial_weights`.
        """
        taps = self._opened().runner.response()[0]
        return taps[0, 0] if taps.shape[:2] == (1, 1) else taps

    @weights.setter
    def weights(self, values: ArrayLike) -> None:
        given = self._taps("weights", values)
        if not self._stream:
            vars(self)["initial_weights"] = given
            return
        taps, (old, biases) = np.array(given, ndmin=3), self._stream.runner.response()
        if taps.shape != old.shape:
            raise ValueError(f"weights must have shape {self.weights.shape}, not {given.shape}")
        if np.iscomplexobj(taps) and not np.iscomplexobj(old):
            raise ValueError("weights are complex, but this filter's signals are real")
        if abs(taps).max() > np.finfo(old.dtype).max ** 0.5:
            raise ValueError(f"weights are too large for {old.dtype}")
        self._stream.runner.begin_from(taps, biases)
        self._forget_findings()

    @property
    def biases(self) -> Array:
        """The constant added to each output, (outputs,). Zero unless `bias=True`."""
        return self._opened().runner.response()[1]

    @property
    def traits(self) -> Traits:
        return Traits(scale_free=self.scale == "auto" and not self._rule().absolute)

    def fit(
        self,
        x: ArrayLike | None = None,
        d: ArrayLike | None = None,
        *,
        records: Pairs | None = None,
        ridge: float = 0.0,
    ) -> Self:
        """As `Filter.fit`. `ridge` pulls the taps towards zero, as if the input had that share of white noise."""
        check_number("ridge", ridge, 0)
        return self._fit_by(partial(self._fit, ridge=ridge), given_records(x, d, records))

    def _stages(self) -> list[Stage]:
        return [Taps(*self._opened().runner.response(), self.delay)]

    def _retune(self, name: str, value: Any) -> None:
        if name != "step":
            super()._retune(name, value)
            return
        check_number(name, value, 0, *self._largest_step)  # a schedule may set it at every sample, so this is short
        if self._stream:
            self._stream.runner.set_step(float(value))
        self.__dict__[name] = value

    def _advice(self) -> str:
        return self._rule().advice

    def _check(self) -> None:
        check_count("taps", self.taps, 1, MOST_WEIGHTS)
        check_flag("bias", self.bias)
        check_choice("scale", self.scale, ("auto", None))
        self._rule().check(True, self.bias, self.taps + self.bias)
        if self.initial_weights is not None:
            self.initial_weights = self._taps("initial_weights", self.initial_weights)

    def _taps(self, name: str, values: ArrayLike) -> Array:
        weights = fixed_numbers(name, values)
        if weights.ndim not in (1, 3) or weights.shape[-1] != self.taps or not weights.size:
            shapes = f"({self.taps},) or (outputs, inputs, {self.taps})"
            raise ValueError(f"{name} must have shape {shapes}, not {weights.shape}")
        return weights

    def _initial(self) -> Any:
        return None if self.initial_weights is None else np.array(self.initial_weights, ndmin=3)

    def _layout(self, x: Array, d: Array | None) -> Layout:
        layout = super()._layout(x, d)
        if (initial := self._initial()) is None:
            return layout
        dtype = np.result_type(layout.dtype, 1j) if np.iscomplexobj(initial) else layout.dtype
        return Layout(dtype, initial.shape[1], len(initial), layout.flat and len(initial) == 1)

    @property
    def _centred(self) -> bool:
        """Whether large offsets are taken out."""
        return self.bias and self.traits.scale_free and self.initial_weights is None

    def _build(self, layout: Layout) -> Runner:
        size = int(self.taps * layout.inputs + self.bias)
        check_count("taps x inputs x outputs", size * layout.outputs, 1, 4 * MOST_WEIGHTS)
        self._rule().check(True, self.bias, size, len(groups := self._groups(layout)))
        if self._plant:
            return self._loop(self._plant, layout)
        return banked([self._supervisor(layout, group) or self._build_group(layout, group) for group in groups])

    def _groups(self, layout: Layout) -> list[list[int]]:
        """The outputs of each learner."""
        return [list(range(layout.outputs))] if self._joint else [[k] for k in range(layout.outputs)]

    def _loop(self, plant: Plant, layout: Layout) -> Loop:
        """The outputs are learned together, since each reaches every error."""
        if self.bias and not (plant.is_path and self.traits.scale_free):
            raise ValueError("through a plant, a bias needs FIR paths and a filter that is scale-free")
        taps, initial = int(self.taps), self._initial()
        self._rule().check(True, False, taps * layout.inputs * plant.drives)
        structure = partial(controller, taps, layout.inputs, plant.drives, layout.dtype)

        def build() -> LinearDriving:
            learner = LinearDriving(structure(), self._rule(), self._meter(plant.memory), plant)
            if initial is not None:
                learner.begin_from(initial, np.zeros(plant.drives))
            return learner

        core = DriveRescaling(build, layout, taps, plant, self.bias) if self._may_be_scale_free else build()
        return Loop(core, structure(), plant, layout)

    @property
    def _may_be_scale_free(self) -> bool:
        """Now or under a rule that is assigned later, which must find a state of the same form."""
        return bool(self.scale) and (self.traits.scale_free or "rule" in self.tunable)

    def _meter(self, more_memory: int = 0) -> Meter:
        scale_free = self.traits.scale_free
        return meter(scale_free, scale_free, int(self.taps) + more_memory, scale_free and not self._rule().exact)

    def _supervisor(self, layout: Layout, group: list[int]) -> Rescaling | None:
        """None if no challenger could differ."""
        if self._centred or (layout.inputs > 1 and self._may_be_scale_free):
            build = partial(self._build_group, layout, group)
            return Rescaling(build, layout._replace(outputs=len(group)), int(self.taps), self._centred)
        return None

    def _build_group(self, layout: Layout, group: list[int]) -> Learner:
        initial, levels = self._initial(), self._meter()
        descending = self.traits.scale_free and not self._rule().exact
        structure = fir(int(self.taps), layout.inputs, layout.dtype, self.bias, descending, len(group))
        if initial is not None:
            structure._taps()[:] = initial[group]
            levels._trust()
        return self._learner(structure, levels, layout)

    def _learner(self, structure: FIR, levels: Meter, layout: Layout) -> Learner:
        rule, size = self._rule(), structure.weights.size // structure.outputs
        compiled = rule.compiled(Problem(structure, scale_free=levels.guarding, copies=structure.outputs))
        if structure.outputs > 1:
            return JointLearner(structure, compiled, levels, rule.cost(size))
        driver = block_sweep(layout.dtype, layout.inputs) if isinstance(rule, Gradient) else None
        return Learner(structure, compiled, levels, rule.cost(size), driver)

    def _fit(self, records: list[Record], layout: Layout, ridge: float = 0.0) -> Runner:
        if self._plant:
            return self._fit_loop(self._plant, records, layout, ridge)
        require_samples(
            records, self.taps - 1, self.taps * layout.inputs + self.bias, f"fitting {self.taps} taps", "lower taps"
        )
        tail, whole = records[-1].x[-self.taps - 1 :], joined(records) if self._centred else None
        x_offset, d_offset = map(large_offset, whole) if whole else map(np.zeros, layout[1:3])
        if x_offset.any() or d_offset.any():
            x_offset, d_offset = x_offset.astype(layout.dtype), d_offset.astype(layout.dtype)
            records = [Record(x - x_offset, d - d_offset) for x, d in records]
        equations = pooled_equations(records, self.taps)
        weights = equations.solve(self.bias, ridge)
        power = equations.gram.diagonal()[1:].real.mean() / equations.samples
        runners: list[Runner] = []
        noises, powers = equations.error(weights), equations.energy / equations.samples
        for group in self._groups(layout):
            learner, noise = self._build_group(layout, group), noises[group].mean()
            learner.meter._prime(power, powers[group].mean(), noise)
            if isinstance(learner, JointLearner):
                learner.peaks[:] = powers
            learner.structure._begin(learner.meter)
            units = np.concatenate([learner.structure.constant.real, np.ones(self.taps * layout.inputs)])
            learner.structure.weights[:] = (weights[:, group].T / units).ravel()

            def information(units: Array = units) -> Array:
                return equations.regularised(self.bias) * np.outer(units, units)

            learner.rule._fitted(information, noise, equations.samples)
            if supervisor := self._supervisor(layout, group):
                supervisor.install(Scaled(learner, x_offset, d_offset[group]))
            runners.append(supervisor or learner)
        runner = banked(runners)
        runner.filter(tail, np.empty((len(tail), layout.outputs), layout.dtype))
        return runner

    def _fit_loop(self, plant: Plant, records: list[Record], layout: Layout, ridge: float) -> Loop:
        from tapwise.through.fitting import fit_linear

        loop = self._loop(plant, layout)
        member = learner = cast(Any, loop.core)
        if isinstance(loop.core, DriveRescaling):
            loop.core.install(member := loop.core.leader)
            learner = member.learner
        found = fit_linear(plant, records, int(self.taps), ridge, self.bias)
        learner.begin_from(found.taps, np.zeros(plant.drives))
        learner.meter._prime(*found.powers)
        learner.rule._fitted(found.information, found.powers[2], found.samples)
        if self.bias:
            member.take_means(plant, *(signal.mean(0) for signal in joined(records)), found.samples)
        loop.skip_to_end(Record(*(signal[-self.taps - plant.length - plant.ahead :] for signal in records[-1])))
        return loop

    def _upgraded(self, state: State, version: int, layout: Layout) -> State:
        if version > 1:
            return state
        return {**state, "learned": upgraded_linear(state["learned"], layout, int(self.taps), self._joint)}

    def _shape_history(self, history: Array, layout: Layout) -> Array:
        bias = self.bias and not self._plant  # the constant of a drive is not among the weights
        taps = history.reshape(len(history), layout.outputs, self.taps * layout.inputs + bias)[:, :, bias:]
        taps = taps.reshape(len(history), layout.outputs, self.taps, layout.inputs).swapaxes(2, 3)
        return taps[:, 0, 0] if layout.inputs == layout.outputs == 1 else taps
