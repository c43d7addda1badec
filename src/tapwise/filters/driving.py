"""The base of filters that can learn through a plant."""

import dataclasses
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike

from tapwise.engine.arrays import Array, State
from tapwise.filters.base import Filter
from tapwise.model.frozen import FrozenModel
from tapwise.rules import Rule
from tapwise.rules.base import Usual
from tapwise.runtime.runner import Diverged
from tapwise.runtime.signals import Layout, block, numbers
from tapwise.runtime.stream import Stream
from tapwise.through.learners import check_rule
from tapwise.through.loop import Loop
from tapwise.through.migration import upgraded_loop
from tapwise.through.plant import FrozenPlant, Plant, as_setting

PlantLike: TypeAlias = ArrayLike | Filter | FrozenModel | FrozenPlant
STEP_THROUGH_A_PLANT = 0.1


class DrivingFilter(Filter):
    """With `through`, its output drives a frozen plant, and its error is the target less the plant's response."""

    through: PlantLike | None  # which each kind of filter lists among its settings

    def _rule(self) -> Rule:
        raise NotImplementedError

    def control(self, x: ArrayLike, error: ArrayLike | None = None) -> Array:
        """For a real plant, of which only the error is heard: learn from that, and return the next drive.

        Args:
            x: The next sample or block of the input.
            error: What was measured during the last call's drive, and so as long as it: the target less the real
                plant's response. None learns nothing. In the first call it only sets the precision.
        """
        if not self._plant:
            raise ValueError("control needs a model of the plant: give the filter through=")
        if self.delay < 0:
            raise ValueError("control cannot look ahead: delay must not be negative")
        signal, heard = numbers("x", x), None if error is None else numbers("error", error)
        stream = self._stream or self._open(self._layout(signal, heard))
        inputs, loop = self._admit(signal, None, stream)[1], cast(Loop, stream.runner)
        if heard is not None:
            heard = block("error", heard, stream.layout.dtype, stream.targets)
            if len(loop.awaiting) not in (0, len(heard)):
                raise ValueError(f"error has {len(heard)} samples, but the last drive had {len(loop.awaiting)}")
            if not (sound := abs(heard) < np.finfo(heard.dtype).max ** 0.5 / 1e4).all():
                raise ValueError(f"error[{np.argmin(sound.all(1))}] is not finite, or too large to square")
        self._keep(stream, len(inputs))
        self._forget_findings()
        try:
            loop.hear(heard)
        except Diverged:
            raise self._divergence() from None
        return stream.shaped(loop.drive(stream.delayed(inputs)), signal.ndim)

    def __post_init__(self) -> None:
        if self.through is not None:
            self.through = as_setting(self.through)
            self._plant = Plant(self.through)
            self._check()
            check_rule(self._rule(), self._plant)
            self._lower_default_step(self._plant)
        super().__post_init__()

    def _lower_default_step(self, plant: Plant) -> None:
        """The textbook equations are stable for any input only below about 1 / delay. With the delay compensated any
        step is, but weights that jitter spread the drive's power, and a wrong model of the plant feeds that back."""
        settings: Any = self
        step = STEP_THROUGH_A_PLANT if self.traits.scale_free else min(STEP_THROUGH_A_PLANT, 1 / (2 + 2 * plant.delay))
        if isinstance(getattr(self, "step", None), Usual):
            settings.step = step
        elif isinstance(getattr(getattr(self, "rule", None), "step", None), Usual):
            settings.rule = dataclasses.replace(settings.rule, step=step)

    def _upgraded(self, state: State, version: int, layout: Layout) -> State:
        return {**state, "learned": upgraded_loop(state["learned"], self._plant)} if self._plant else state

    def _layout(self, x: Array, d: Array | None) -> Layout:
        layout = super()._layout(x, d)
        if not (plant := self._plant):
            return layout
        dtype = np.result_type(layout.dtype, 1j) if np.iscomplexobj(plant.rest) else layout.dtype
        return Layout(dtype, layout.inputs, plant.drives, plant.drives == 1 and (layout.flat or plant.targets > 1))

    def _open(self, layout: Layout) -> Stream:
        if plant := self._plant:
            if layout.outputs != plant.drives:
                raise ValueError(f"through takes {plant.drives} drives, but this filter has {layout.outputs} outputs")
            is_complex = layout.dtype.kind == "c"
            if is_complex != np.iscomplexobj(plant.rest) and not (is_complex and plant.is_path):
                raise ValueError("the signals and the model in through must be both real or both complex")
        return super()._open(layout)
