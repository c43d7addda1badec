"""What the structures with a single gain share."""

from typing import NamedTuple

from tapwise.engine.arrays import Array, State
from tapwise.engine.compiler import part
from tapwise.structures.scalar.reachability import Reachability


@part
class OneTap(NamedTuple):
    weights: Array  # what is learned, then the gain, which `constrain` derives from it
    slopes: Array  # the output's derivative by each of the former, then 0
    newest: Array  # the input
    reachability: Reachability
    depth: int  # the number of layers
    largest: float  # gain, or logarithm, that leaves the error's square finite

    def forward(self, x: Array, y: Array) -> None:
        self.newest[0] = x[0]
        y[0] = x[0] * self.weights[-1]

    def narrow(self) -> bool:
        return True

    def respond(self, x: Array, y: Array) -> None:
        for n in range(len(x)):
            y[n, 0] = x[n, 0] * self.weights[-1]

    def _model(self) -> State:
        return {"weights": self.weights}

    def _linear(self) -> bool:
        return False

    def _offset(self) -> float:
        return 0.0

    def _rest(self) -> None:
        pass

    def _verify(self) -> None:
        self.reachability._verify()
