"""The plant that `through=` names, as causal stages, and its linear response."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.engine.checks import check_count
from tapwise.engine.settings import Settings
from tapwise.model.description import described, restored
from tapwise.model.frozen import FrozenModel
from tapwise.model.playback import Series
from tapwise.model.stages import Chain, Polynomial, Taps
from tapwise.signals.checks import MOST_CHANNELS, Layout, fixed_numbers
from tapwise.structures.levels import Level

LONGEST = 1 << 16  # samples in a plant's delay, or in its filters
BLOCKED = 0.03  # of its rms gain: a plant with less gain for a constant passes none
RINGING = 4096  # samples for which a plant with poles is listened to


@dataclass(frozen=True, eq=False, repr=False)
class FrozenPlant(Settings):
    """A model as a filter's setting, which a model file can hold."""

    model: dict[str, Any]

    def __repr__(self) -> str:
        return f"<{restored(self.model, self).kind}>"


def as_setting(through: Any) -> Array | FrozenPlant:
    """A copy of taps, or of what a model has learned, that nothing can change."""
    if hasattr(through, "freeze"):
        through = through.in_double_precision().freeze()
    if isinstance(through, FrozenModel):
        return FrozenPlant(described(restored(described(through), through.origin)))
    if isinstance(through, FrozenPlant):
        return through
    try:
        taps = fixed_numbers("through", through)
    except ValueError as error:
        raise ValueError(f"{error}, or a model such as identify's .model") from None
    if taps.ndim not in (1, 3) or not taps.size:
        raise ValueError(f"through must have shape (taps,) or (targets, outputs, taps), not {taps.shape}")
    return taps


class Plant:
    """Its inputs are the filter's outputs, the drives. Its response comes `ahead` samples late, so as to be causal."""

    def __init__(self, setting: Array | FrozenPlant) -> None:
        chain: Chain
        if isinstance(setting, FrozenPlant):
            chain = model = restored(setting.model, setting)
            self.limits = model.input_range
        else:
            taps = np.array(setting, ndmin=3)
            chain = Chain((Taps(taps, np.zeros(len(taps), taps.dtype)),), np.zeros(taps.shape[1], taps.dtype))
            self.limits = None
        self.rest, self.resting_output, self.ahead = chain.resting_input, chain.resting_output, chain.lookahead
        self.drives, self.targets = len(self.rest), len(self.resting_output)
        check_count("the number of channels of through", max(self.drives, self.targets), 1, MOST_CHANNELS)
        # A member of a sum answers later by what the sum looks ahead.
        late = max(member.first_lag + self.ahead for member in chain.members)
        check_count("the length of through", self.ahead + late + chain.memory + 1, 1, LONGEST)
        every_stage = [stage for member in chain.members for stage in member.stages]
        if any(isinstance(stage, Polynomial) for stage in every_stage):
            raise ValueError("through takes a model of the plant, not a predistorter")
        self.length = late + chain.memory + 1 + RINGING * chain.has_poles
        self.held_samples = late * self.drives + sum(
            each.taps[0].size for each in every_stage if isinstance(each, Taps)
        )
        self.stages = chain.causal()
        if late and isinstance(first := chain.stages[0], Taps):  # so that a path stays one stage
            self.stages = (replace(first, taps=np.pad(first.taps, ((0, 0), (0, 0), (late, 0)))), *chain.stages[1:])
        if not self.gain > 1e-13 * abs(self.resting_output).max() / self.swing.max():
            raise ValueError("through has no gain, so nothing that the filter does can change the error")

    @property
    def is_path(self) -> bool:
        """Whether it is FIR filters and no more."""
        return len(self.stages) == 1 and isinstance(first := self.stages[0], Taps) and not first.conjugate

    @property
    def swing(self) -> Array:
        """A usual amplitude of each drive, or a small one if the plant's range is unknown."""
        if self.limits is None:
            return np.full(self.drives, 1e-3)
        return np.maximum(self.limits[1] - self.limits[0], 1e-300) / (3 if np.iscomplexobj(self.rest) else 6)

    @cached_property
    def response(self) -> Array:
        """(targets, drives, taps), to impulses of a usual size, which a dead zone does not hide."""
        if self.is_path and isinstance(first := self.stages[0], Taps):
            return first.taps
        responses = []
        for drive, size in enumerate(self.swing):
            impulse = np.zeros((self.length, self.drives))
            impulse[0, drive] = size
            responses.append((self(self.rest + impulse) - self(self.rest - impulse)).T / (2 * size))
        taps = np.stack(responses, axis=1)
        return taps[..., : _arrival(taps, 1 - 1e-12) + 1]

    @property
    def gain(self) -> float:
        """The rms gain for white noise, over all the paths."""
        return float(np.sqrt(np.sum(abs(self.response) ** 2) / (self.drives * self.targets)))

    @property
    def delay(self) -> int:
        """The samples in which most of the response arrives."""
        return _arrival(self.response, 0.95)

    @property
    def memory(self) -> int:
        """The samples in which all of it does, or for a plant with poles all that matters."""
        return self.length - 1 if self.length < RINGING else _arrival(self.response, 1 - 1e-8)

    @cached_property
    def constant_inverse(self) -> Array:
        """(drives, targets): from a constant target to the constant drive that gives it, where the plant passes one."""
        left, gains, right = np.linalg.svd(self.response.sum(2), full_matrices=False)
        passed = gains > BLOCKED * self.gain
        return (left[:, passed] / gains[passed] @ right[passed]).conj().T

    @property
    def passes_constants(self) -> bool:
        return bool(self.constant_inverse.any())

    def drive_level(self, target: Level, dtype: np.dtype) -> Level:
        """About that of the drives which give a target of this level."""
        sizes = (np.full(self.drives, size.mean() / self.gain) for size in (target.rms, target.peak))
        return Level(self.rest.astype(dtype), *sizes)

    def driven_by(self, layout: Layout) -> Layout:
        """The layout of a filter before it, given that of the first input and target."""
        dtype = np.result_type(layout.dtype, 1j) if np.iscomplexobj(self.rest) else layout.dtype
        return Layout(dtype, layout.inputs, self.drives, self.drives == 1 and (layout.flat or self.targets > 1))

    def check_filter(self, layout: Layout) -> None:
        if layout.outputs != self.drives:
            raise ValueError(f"through takes {self.drives} drives, but this filter has {layout.outputs} outputs")
        is_complex = layout.dtype.kind == "c"
        if is_complex != np.iscomplexobj(self.rest) and not (is_complex and self.is_path):
            raise ValueError("the signals and the model in through must be both real or both complex")

    def __call__(self, drives: Array) -> Array:
        """The response from rest."""
        return Series(self.stages, self.rest, np.result_type(self.rest, drives)).play(drives)


def _arrival(taps: Array, share: float) -> int:
    energy = np.cumsum(np.sum(abs(taps) ** 2, axis=(0, 1)))
    return int(np.searchsorted(energy, share * energy[-1]))
