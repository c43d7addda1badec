"""What a filter has learned, without the means of learning."""

from dataclasses import dataclass, field

from tapwise.engine.arrays import Array
from tapwise.engine.settings import Settings
from tapwise.model.stages import Stage


@dataclass(frozen=True, eq=False, kw_only=True)
class FrozenModel:
    """A copy of a filter's model in the signals' units, from `Filter.freeze`.

    Attributes:
        stages: In the signal's order: `Taps` and `Curves`, from `tapwise.model.stages`.
        origin: A filter with the same settings that has learned nothing.
        resting_input: (inputs,) the input in the state of rest.
        input_range: (2, inputs) the least and greatest input learned from, if the model is nonlinear.
        latency: How many samples late the filter's results come.
        rate, inputs, targets: The sample rate and the signals' names, where known.
        remarks: What else this kind of filter has to say, by name.
    """

    stages: tuple[Stage, ...]
    origin: Settings
    parameter_count: int
    samples: int
    latency: int
    resting_input: Array
    input_range: Array | None = None
    rate: float | None = None
    inputs: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    remarks: dict[str, str] = field(default_factory=dict)
