"""What a filter returns, raises and says of itself."""

from typing import NamedTuple

from tapwise.engine.arrays import Array


class DivergenceError(ArithmeticError):
    """A filter's error ran away. Its weights are finite, and `samples` says how far it got."""


class Result(NamedTuple):
    """The output and `d - output`, each formed before learning from its sample."""

    output: Array
    error: Array


class ResultWithHistory(NamedTuple):
    """A `Result`, from a call with `history`."""

    output: Array
    error: Array
    history: Array  # the weights after each `history`-th sample of the stream, along the first axis


class Traits(NamedTuple):
    """What a filter can do. What it cannot do, it refuses by name."""

    complex: bool = True
    channels: bool = True
    scale_free: bool = True
    batch_fit: bool = True
