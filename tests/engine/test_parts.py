"""What `@part` accepts, and what it says of the rest."""

from typing import NamedTuple

import numpy as np
import pytest

import tapwise as tw
from tapwise.engine.compiler import part, part_of
from tapwise.engine.kernel import Kernel
from tapwise.engine.protocols import Differentiable
from tapwise.rules import Rule


def test_a_part_is_told_what_it_lacks():
    class Half(NamedTuple):
        weights: np.ndarray

        def forward(self, x, y):
            y[0] = x[0]

    with pytest.raises(TypeError, match=r"^Half lacks _state, _rest, jacobian, which every Differentiable needs$"):
        part_of(Differentiable)(Half)


def test_a_rule_without_an_update_is_refused_before_compiling():
    @part
    class Idle(NamedTuple):
        step: float

    class Idling(Rule):
        def compiled(self, problem):
            return Idle(0.1)

    with pytest.raises(TypeError, match="Idle lacks update"):
        tw.FIRFilter(2, Idling()).adapt(1.0, 1.0)


def test_a_method_may_have_the_name_of_another_parts_field():
    @part
    class Walker(NamedTuple):
        pace: float

        def step(self, place):
            return place + self.pace

    class Stairs(NamedTuple):
        step: float

    @Kernel
    def climb(walker, stairs):
        return walker.step(stairs.step)

    assert climb(Walker(1.0), Stairs(2.0)) == 3
