"""What a filter has learned, without the means of learning."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from tapwise.engine.arrays import Array, double
from tapwise.engine.checks import check_count, check_number
from tapwise.engine.settings import Settings
from tapwise.engine.warning import warn
from tapwise.model.forecast import Forecast, Observer, forecast
from tapwise.model.frames import by_name, labelled_like
from tapwise.model.linearisation import linearised
from tapwise.model.playback import response
from tapwise.model.ranges import warn_of_range
from tapwise.model.stages import Chain, Curves, Polynomial, StateEquations, Sum, Taps
from tapwise.model.typical import has_curves
from tapwise.signals.checks import block, check_finite, measured_targets, numbers, precision, shaped

if TYPE_CHECKING:
    from scipy.signal import StateSpace


@dataclass(frozen=True, eq=False, kw_only=True)
class FrozenModel(Chain):
    """A copy of a filter's model in the signals' units, from `Filter.freeze`.

    Attributes:
        stages: In the signal's order: `Taps`, `Curves`, `Polynomial` and `StateEquations`, from
            `tapwise.model.stages`. Or one `Sum` of such chains.
        origin: A filter with the same settings that has learned nothing.
        resting_input: (inputs,) the input in the state of rest.
        input_range: (2, inputs) the least and greatest input learned from, if the model is nonlinear.
        latency: How many samples late the filter's results come.
        rate, inputs, targets: The sample rate and the signals' names, where known.
        remarks: What else this kind of filter has to say, by name.
        fitted: Whether the weights owe nothing to the origin's rule and step, as after `fit`.
        flat: Whether the one output comes as (samples,) rather than (samples, 1).
        findings: As `Filter.findings`.
    """

    origin: Settings
    parameter_count: int
    samples: int
    latency: int
    input_range: Array | None = None
    rate: float | None = None
    inputs: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    remarks: dict[str, str] = field(default_factory=dict)
    fitted: bool = False
    flat: bool = True
    findings: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def labels(self) -> dict[str, Any]:
        """As `Filter.labels`."""
        labels = {"input": list(self.inputs), "target": list(self.targets), "rate": self.rate}
        return {name: value for name, value in labels.items() if value}

    @property
    def kind(self) -> str:
        """What the model is, however it was learned."""
        return kind_of(self)

    @property
    def structure(self) -> str:
        """Its sizes, in the words of the filters' settings."""
        return structure_of(self)

    def predict(self, x: ArrayLike, *, measured: ArrayLike | None = None) -> Array:
        """As `Filter.predict`."""
        signal, inputs = self._checked(x)
        measured = None if measured is None else self._targets(measured, inputs, "measured")
        warn_of_range(inputs, self.input_range, self.inputs)
        return labelled_like(x, shaped(response(self, inputs, measured), self.flat, signal.ndim), self.labels)

    def forecast(self, x: ArrayLike, d: ArrayLike | None = None, *, ahead: int = 1, level: float = 0.9) -> Forecast:
        """As `Filter.forecast`."""
        signal, inputs = self._checked(x)
        inputs = inputs.astype(double(inputs.dtype))
        band = forecast(self, self.findings, inputs, self._targets(d, inputs, "d"), ahead, level)
        return Forecast(*(labelled_like(x, shaped(each, self.flat, signal.ndim), self.labels) for each in band))

    def observer(self, x: ArrayLike | None = None, d: ArrayLike | None = None, *, level: float = 0.9) -> Observer:
        """As `Filter.observer`."""
        inputs = self.resting_input[None][:0] if x is None else self._checked(x)[1]
        inputs = inputs.astype(double(inputs.dtype))
        return Observer(self, self.findings, level, self.flat, inputs, self._targets(d, inputs, "d"))

    def _checked(self, x: ArrayLike) -> tuple[Array, Array]:
        """As it was given, and as (samples, inputs)."""
        signal = numbers("x", by_name(x, self.labels, "input"))
        if np.iscomplexobj(signal) and np.isrealobj(self.resting_input):
            raise ValueError("x is complex, but the model is real")
        inputs = block("x", signal, precision(signal, self.resting_input), len(self.resting_input))
        check_finite(inputs, inputs[:0])
        return signal, inputs

    def _targets(self, d: ArrayLike | None, x: Array, name: str) -> Array:
        outputs = len(self.resting_output)
        given = np.zeros((0, outputs)) if d is None else by_name(d, self.labels, "target")
        return measured_targets(given, x, outputs, name)

    def linearise(
        self, at: ArrayLike | Literal["typical"] | None = None, *, latency: int | None = None, rate: float | None = None
    ) -> "StateSpace":
        """As `Filter.linearise`."""
        from scipy.signal import StateSpace

        if rate is not None:
            check_number("rate", rate, 0, ends="()")
        ahead = f"the model looks {self.lookahead} sample{'s' * (self.lookahead > 1)} ahead"
        if latency is None:
            latency = self.lookahead
            if latency:
                warn(f"{ahead}, so the system is that late: latency={latency} makes it causal")
        check_count("latency", latency, 0, 1 << 31)
        if latency < self.lookahead:
            raise ValueError(f"{ahead}: it needs latency={self.lookahead} or more to be causal")
        is_typical = isinstance(at, str) and at == "typical"
        if at is None and self.findings.get("rest_misleads"):
            warn('at rest the model is far from typical of its record: linearise(at="typical") gives the typical one')
        chain, level = (self._typical(), self.resting_input) if is_typical else (self, self._level(at))
        matrices = linearised(chain, level, latency, self.samples)
        rate = rate or self.rate
        return StateSpace(*matrices, dt=1 / rate if rate else True)

    def _typical(self) -> Chain:
        if has_curves(self) and "typical" not in self.findings:
            raise ValueError("what is typical is known only of a model from identify, until its weights change")
        return self.findings.get("typical", self)

    def _level(self, at: Any) -> Array:
        if at is None:
            return self.resting_input
        level, rest = np.asarray(at), self.resting_input
        if (
            level.dtype.kind not in "iuf" + rest.dtype.kind
            or level.shape not in ((), rest.shape)
            or not np.isfinite(level).all()
        ):
            each = f", or one for each of the {len(rest)} inputs" if len(rest) > 1 else ""
            raise ValueError(f"at must be a finite {'real ' * np.isrealobj(rest)}number{each}, not {at!r}")
        return np.full(len(rest), level, np.result_type(rest, float))


def kind_of(chain: Chain) -> str:
    kinds, first = [type(stage) for stage in chain.stages], chain.stages[0]
    if isinstance(first, Sum):
        return f"Average of {len(first.members)} models"
    if isinstance(first, StateEquations):
        return "State-space model" if len(first.steepness) else "Linear state-space model"
    if Polynomial in kinds:
        return "Predistorter"
    if kinds == [Taps, Curves, Taps]:
        return "Wiener-Hammerstein model"
    return "FIR filter" if kinds == [Taps] else "FIR network"


def structure_of(chain: Chain) -> str:
    if isinstance(first := chain.stages[0], Sum):
        shares = first.weights.reshape(len(first.members), -1).mean(1)
        return " + ".join(
            f"{share:.2g} ({structure_of(each)})" for share, each in zip(shares, first.members, strict=True)
        )
    loops = [stage for stage in chain.stages if isinstance(stage, StateEquations)]
    filters = [stage for stage in chain.stages if isinstance(stage, Taps)]
    curves = [stage for stage in chain.stages if isinstance(stage, Curves)]
    curves += [loop.curves for loop in loops if len(loop.steepness)]
    sizes: dict[str, list] = {
        "order": [len(loop.resting_state) for loop in loops],
        "taps": [stage.taps.shape[2] for stage in filters],
        "curves": [len(stage.parameters) for stage in curves],
        "activation": list(dict.fromkeys(type(stage.activation).__name__ for stage in curves)),
        "conjugate": [True for stage in filters if stage.conjugate],
        "delay": [chain.first_lag] if chain.first_lag else [],
    }
    return " ".join(f"{name}={','.join(map(str, values))}" for name, values in sizes.items() if values)
