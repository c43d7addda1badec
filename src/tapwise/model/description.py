"""A frozen model as values that JSON can hold, and back."""

from typing import Any

import numpy as np

from tapwise.activations import Activation
from tapwise.engine.arrays import Array
from tapwise.engine.checks import check_count, check_number
from tapwise.engine.settings import Settings
from tapwise.model.frozen import FrozenModel
from tapwise.model.stages import LONGEST_DELAY, Chain, Curves, Polynomial, Stage, StateEquations, Sum, Taps

MOST_MEMBERS = 256
KINDS: dict[type, str] = {
    Taps: "taps",
    Curves: "curves",
    Polynomial: "polynomial",
    StateEquations: "state equations",
    Sum: "sum",
}


def described(model: FrozenModel) -> dict[str, Any]:
    """What decides the response, and what it was learned from. The labels and the findings are kept apart."""
    names = "input_range", "parameter_count", "samples", "flat"
    return {name: getattr(model, name) for name in names} | described_chain(model)


def described_chain(chain: Chain) -> dict[str, Any]:
    return {"resting_input": chain.resting_input, "stages": list(map(described_stage, chain.stages))}


def described_stage(stage: Stage) -> dict[str, Any]:
    if type(stage) not in KINDS:
        raise ValueError(f"a stage of the kind {type(stage).__name__} cannot be exported")
    description = {"kind": KINDS[type(stage)], **vars(stage)}
    if isinstance(stage, StateEquations):
        description["curves"] = described_stage(stage.curves)
    if isinstance(stage, Sum):
        description["members"] = list(map(described_chain, stage.members))
    return description


def restored(description: dict[str, Any], origin: Settings) -> FrozenModel:
    """The model in double precision."""
    chain = restored_chain(description)
    for name in ("parameter_count", "samples"):
        check_count(name, description[name], 0, 1 << 62)
    return FrozenModel(
        stages=chain.stages,
        resting_input=chain.resting_input,
        origin=origin,
        parameter_count=description["parameter_count"],
        samples=description["samples"],
        latency=chain.lookahead,
        input_range=_optional(description, "input_range", 2, len(chain.resting_input)),
        fitted=True,
        flat=bool(description["flat"]) and len(chain.resting_output) == 1,
    )


def restored_chain(description: dict[str, Any]) -> Chain:
    """Kernels check no bounds, so every shape is checked here."""
    kind = complex if np.iscomplexobj(description["resting_input"]) else float
    rest = _array(description, "resting_input", kind, None)
    stages, channels = [], len(rest)
    for each in description["stages"]:
        stage, channels = READERS[each["kind"]](each, kind, channels)
        stages.append(stage)
    _, *later = stages
    if any(getattr(stage, "first_lag", 0) for stage in later):
        raise ValueError("only the first stage may have a lag")
    if any(isinstance(stage, StateEquations) for stage in stages) and (later or kind is complex):
        raise ValueError("state equations must be real, and the only stage")
    if any(isinstance(stage, Sum) for stage in stages) and later:
        raise ValueError("a sum must be the only stage")
    return Chain(tuple(stages), rest)


def _taps(stage: dict[str, Any], kind: type, inputs: int) -> tuple[Taps, int]:
    conjugate = bool(stage["conjugate"]) and kind is complex
    taps = _array(stage, "taps", kind, None, inputs * (1 + conjugate), None)
    return Taps(taps, _array(stage, "biases", kind, len(taps)), _lag(stage), conjugate), len(taps)


def _curves(stage: dict[str, Any], kind: type, inputs: int) -> tuple[Curves, int]:
    if not isinstance(activation := stage["activation"], Activation):
        raise ValueError(f"{activation!r} is not an activation")
    parameters = _array(stage, "parameters", kind, inputs, len(activation.initial(kind is complex)))
    return Curves(activation, parameters, _optional(stage, "ranges", inputs, 2)), inputs


def _polynomial(stage: dict[str, Any], kind: type, inputs: int) -> tuple[Polynomial, int]:
    terms = _array(stage, "terms", int, None, 3)
    if terms.min() < 0 or terms[:, :2].max() > 1 << 16 or terms[:, 2].max() > 16:
        raise ValueError("a polynomial's lags or powers are impossible")
    return Polynomial(terms, _array(stage, "coefficients", kind, len(terms))), inputs


def _state_equations(stage: dict[str, Any], kind: type, inputs: int) -> tuple[StateEquations, int]:
    state, count = _array(stage, "resting_state", float, None), len(stage["steepness"])
    matrix = _array(stage, "matrix", float, None, 1 + inputs + len(state) + count)
    check_count("the number of outputs", outputs := len(matrix) - count - len(state), 1, len(matrix))
    check_number("span", stage["span"], 0, ends="()")
    stage = {"state_covariance": None, "noise": None, "noise_pole": 0.0} | stage  # which format 2 lacks
    check_number("noise_pole", stage["noise_pole"], -1, 1, "()")
    equations = StateEquations(
        matrix=matrix,
        input_offset=_array(stage, "input_offset", float, inputs),
        resting_state=state,
        curves=_curves(stage["curves"], float, count)[0],
        steepness=_array(stage, "steepness", float, count),
        span=float(stage["span"]),
        first_lag=_lag(stage),
        state_covariance=_optional(stage, "state_covariance", len(state), len(state)),
        noise=_optional(stage, "noise", outputs),
        noise_pole=float(stage["noise_pole"]),
    )
    if np.triu(matrix[:count, equations.state_columns.stop :]).any():
        raise ValueError("a curve may depend only on those before it")
    return equations, outputs


def _sum(stage: dict[str, Any], kind: type, inputs: int) -> tuple[Sum, int]:
    if any(each["kind"] == "sum" for member in stage["members"] for each in member["stages"]):
        raise ValueError("a member of a sum cannot be a sum")
    members = tuple(map(restored_chain, stage["members"]))
    check_count("the number of members", len(members), 1, MOST_MEMBERS)
    outputs = len(members[0].resting_output)
    for member in members:
        if (member.resting_input.dtype, len(member.resting_input), len(member.resting_output)) != (
            kind,
            inputs,
            outputs,
        ):
            raise ValueError("the members of a sum must all have its inputs, and the same outputs")
    shape = (len(members), outputs)[: max(np.ndim(stage["weights"]), 1)]
    return Sum(members, _array(stage, "weights", float, *shape)), outputs


READERS: dict[str, Any] = dict(zip(KINDS.values(), (_taps, _curves, _polynomial, _state_equations, _sum), strict=True))


def _lag(stage: dict[str, Any]) -> int:
    check_count("first_lag", stage["first_lag"], -LONGEST_DELAY, LONGEST_DELAY)
    return int(stage["first_lag"])


def _optional(values: dict[str, Any], name: str, *shape: int) -> Array | None:
    return None if values[name] is None else _array(values, name, float, *shape)


def _array(values: dict[str, Any], name: str, kind: type, *shape: int | None) -> Array:
    """A size of None is any but zero."""
    array = np.asarray(values[name])
    if not array.size and 0 in shape:  # JSON keeps no shape for an empty array
        return np.zeros([size or 0 for size in shape], kind)
    fits = array.ndim == len(shape) and all(
        wanted in (size, None) for size, wanted in zip(array.shape, shape, strict=True)
    )
    if not (fits and array.size and np.can_cast(array.dtype, kind) and np.isfinite(array).all()):
        sizes = ", ".join(str(size or "any") for size in shape)
        raise ValueError(f"{name!r} should be finite {kind.__name__} numbers of shape ({sizes})")
    return array.astype(kind)
