"""The filter that an exported model loads as."""

import copy
import dataclasses
import os
from typing import TYPE_CHECKING, Any, Self

from tapwise.engine.arrays import Array, State
from tapwise.filters.base import Filter
from tapwise.filters.results import Traits
from tapwise.model.description import described, restored
from tapwise.model.findings import encoded
from tapwise.model.frozen import FrozenModel
from tapwise.model.stages import Chain, Stage, StateEquations, Sum, Taps
from tapwise.runtime import model_file
from tapwise.runtime.migration import upgraded_playback
from tapwise.runtime.playback import Playback
from tapwise.runtime.runner import Runner
from tapwise.signals.checks import Layout


@dataclasses.dataclass(eq=False)
class FrozenFilter(Filter):
    """What `load` makes of an exported model. It does all that a filter does but learn, in double precision."""

    delay: int = 0

    @classmethod
    def of(cls, model: FrozenModel, about: dict[str, Any] | None = None) -> Self:
        """With the model's labels and findings, and the user's `about`."""
        made = cls(model.first_lag)
        known = {"about": about or {}, "labels": model.labels, "findings": encoded(model.findings)}
        made._import(known | {"model": described(model)})
        return made

    @classmethod
    def write(cls, path: str | os.PathLike[str], model: FrozenModel, about: dict[str, Any]) -> None:
        """It opens at rest, so it has no state. The excerpts and spectra for the figure would outweigh the model."""
        findings = {name: item for name, item in model.findings.items() if name != "evidence"}
        contents = cls.of(dataclasses.replace(model, findings=findings), about)._export()
        model_file.write(path, {name: item for name, item in contents.items() if name not in ("layout", "state")})

    @property
    def traits(self) -> Traits:
        return Traits(batch_fit=False)

    @property
    def weights(self) -> Any:
        """As the filter that was exported had them. An average has those of each member."""
        weights = tuple(map(_weights, self._model.members))
        return weights if isinstance(self._model.stages[0], Sum) else weights[0]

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
        model = self._model
        return Layout(model.resting_input.dtype, len(model.resting_input), len(model.resting_output), model.flat)

    def _build(self, layout: Layout) -> Runner:
        runner = Playback(self._model.stages, self._model.resting_input, layout.dtype, self.parameter_count)
        runner.samples = self._model.samples
        return runner

    def _upgraded(self, state: State, version: int, layout: Layout) -> State:
        return {**state, "learned": upgraded_playback(state.get("learned", {}), self._model.stages)}

    def __reduce__(self) -> Any:
        """The `origin` of a frozen copy holds no model."""
        return super().__reduce__() if "_model" in vars(self) else (type(self), (self.delay,))

    def _export(self) -> dict[str, Any]:
        return super()._export() | {"model": described(self._model)}

    def _import(self, contents: dict[str, Any]) -> None:
        super()._import(contents | {"fitted": True})
        self._model = restored(contents["model"], self)
        if self.delay != self._model.first_lag:
            raise ValueError("its delay is not its first stage's")
        self._stream = self._opened()
        self._stream.rest()


def _weights(chain: Chain) -> Any:
    if isinstance(first := chain.stages[0], StateEquations):
        return first.matrix.copy()
    layers = [stage.taps.copy() for stage in chain.stages if isinstance(stage, Taps)]
    layers = [taps[0, 0] if taps.shape[:2] == (1, 1) else taps for taps in layers]
    return tuple(layers) if chain.stages[1:] else layers[0]
