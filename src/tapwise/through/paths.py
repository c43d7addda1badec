"""Running a plant on the drives that were really given."""

import numpy as np

from tapwise.engine.arrays import Array, State
from tapwise.engine.drivers import simulate
from tapwise.model.stages import Taps
from tapwise.runtime.playback import Playback
from tapwise.runtime.runner import Runner
from tapwise.structures.fir import fir
from tapwise.through.plant import Plant


class Paths(Runner):
    """Fixed FIR filters that keep their state in place, so that a call of one sample is cheap too."""

    def __init__(self, stage: Taps, resting: Array, dtype: np.dtype) -> None:
        outputs, inputs, taps = stage.taps.shape
        self.filters, self.resting = [fir(taps, inputs, dtype) for _ in range(outputs)], resting
        for structure, each in zip(self.filters, stage.taps, strict=True):
            structure._taps()[:] = each
        self.biases = stage.biases.astype(dtype) if stage.biases.any() else None
        self.kernel = simulate.bind(self.filters[0], *np.zeros((2, 0, 1), dtype))
        self.rest()

    def filter(self, x: Array, y: Array) -> None:
        column = y if len(self.filters) == 1 and y.flags.c_contiguous else np.empty((len(x), 1), x.dtype)
        for output, structure in enumerate(self.filters):
            self.kernel(structure, x, column)
            if column is not y:
                y[:, output] = column[:, 0]
        if self.biases is not None:
            y += self.biases

    def rest(self) -> None:
        for structure in self.filters:
            structure.line._state()[:] = self.resting

    def state(self) -> State:
        return {str(output): structure.line._state() for output, structure in enumerate(self.filters)}


def plant_runner(plant: Plant, dtype: np.dtype) -> Runner:
    if plant.is_path and isinstance(first := plant.stages[0], Taps):
        return Paths(first, plant.rest, dtype)
    return Playback(plant.stages, plant.rest, plant.response.size)


def reference_filter(plant: Plant, dtype: np.dtype) -> Paths:
    """From one input to its x' for each target and drive."""
    taps = plant.response.reshape(plant.targets * plant.drives, 1, -1)
    return Paths(Taps(taps, np.zeros(len(taps))), np.zeros(1), dtype)
