"""The filter that an exported model loads as."""

import copy
import dataclasses
import os
from typing import TYPE_CHECKING, Any, Self

from tapwise.engine.arrays import Array
from tapwise.filters.base import Filter
from tapwise.filters.results import Traits
from tapwise.model.description import described, restored
from tapwise.model.frozen import FrozenModel
from tapwise.model.stages import Stage, StateEquations, Taps, levels
from tapwise.runtime import model_file
from tapwise.runtime.playback import Playback
from tapwise.runtime.runner import Runner
from tapwise.runtime.signals import Layout


@dataclasses.dataclass(eq=False)
class FrozenFilter(Filter):
    """What `load` makes of an exported model. It does all that a filter does but learn, in double precision."""

    delay: int = 0

    @classmethod
    def write(cls, path: str | os.PathLike[str], model: FrozenModel, about: dict[str, Any]) -> None:
        model_file.write(path, {"filter": cls(model.first_lag), "about": about, "model": described(model)})

    @classmethod
    def of(cls, model: FrozenModel, about: dict[str, Any]) -> Self:
        """The filter that `load` would make of what `write` wrote."""
        made = cls(model.first_lag)
        made._import({"about": about, "model": described(model)})
        return made

    @property
    def traits(self) -> Traits:
        return Traits(batch_fit=False)

    @property
    def weights(self) -> Any:
        """As the filter that was exported had them."""
        if isinstance(first := self._model.stages[0], StateEquations):
            return first.matrix.copy()
        layers = [stage.taps.copy() for stage in self._model.stages if isinstance(stage, Taps)]
        layers = [taps[0, 0] if taps.shape[:2] == (1, 1) else taps for taps in layers]
        return tuple(layers) if self._model.stages[1:] else layers[0]

    @property
    def parameter_count(self) -> int:
        return self._model.parameter_count

    @property
    def input_range(self) -> Array | None:
        return copy.copy(self._model.input_range)

    def _refuse(self, *signals: Any, **options: Any) -> Any:
        raise ValueError("an exported model cannot learn: that needs the file that save or --save wrote")

    if not TYPE_CHECKING:
        adapt = fit = _refuse

    def reset(self) -> None:
        """There is nothing to forget but the past input."""
        self.restart()

    def _check(self) -> None:
        pass

    def _stages(self) -> list[Stage]:
        return copy.deepcopy(list(self._model.stages))

    def _layout(self, x: Array, d: Array | None) -> Layout:
        first, *_, last = levels(self._model.stages, self._model.resting_input)
        return Layout(first.dtype, len(first), len(last), self._model.flat)

    def _build(self, layout: Layout) -> Runner:
        return Playback(self._model.stages, self._model.resting_input, self.parameter_count, self._model.samples)

    def _begin_at(self, runner: Any, x: Array, d: Array) -> None:
        runner.players[0].begin_at(x, d)

    def _export(self) -> dict[str, Any]:
        return super()._export() | {"model": described(self._model)}

    def _import(self, contents: dict[str, Any]) -> None:
        super()._import(contents | {"fitted": True})
        self._model = restored(contents["model"], self)
        if self.delay != self._model.first_lag:
            raise ValueError("its delay is not its first stage's")
        self._stream = self._opened()
        self._stream.rest()
