"""Systems to start from when nothing is known of the plant."""

from dataclasses import replace

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.structures.state_space.system import System


def with_poles(blank: System, poles: Array, generator: np.random.Generator) -> System:
    """A system with these poles, each complex one with its conjugate, whose states have about unit variance."""
    system, at = replace(blank, matrix=np.zeros_like(blank.matrix)), 0
    for pole in sorted(poles, key=lambda pole: not pole.imag):  # pairs first, so that each lies within a block
        size = 2 if pole.imag else 1
        mode = np.array([[pole.real, pole.imag], [-pole.imag, pole.real]])[:size, :size]
        system.transition[at : at + size, at : at + size] = mode
        drive = generator.normal(size=(size, blank.inputs))
        system.matrix[at : at + size, 1 : 1 + blank.inputs] = (
            drive / np.linalg.norm(drive) * (size * (1 - abs(pole) ** 2)) ** 0.5
        )
        at += size
    return system


def random_poles(order: int, generator: np.random.Generator, slowest: float) -> Array:
    """Real poles and damped pairs, with time constants of up to `slowest` samples."""
    pairs = generator.integers(order // 2 + 1)
    rates = np.exp(generator.uniform(-np.log(slowest), np.log(2), order - pairs))  # radians a sample
    angles = np.r_[generator.uniform(0.8, 1.4, pairs), np.zeros(order - 2 * pairs)]
    return np.exp(-rates * np.exp(-1j * angles))


def live_start(blank: System, curves: int, generator: np.random.Generator) -> System:
    """Random dynamics whose output is zero. Each curve hears a random mix, and barely enters the state."""
    system = with_poles(blank, random_poles(blank.order, generator, 10.0), generator)
    for _ in range(curves):
        row = generator.normal(size=system.matrix.shape[1:])
        row[0] = row[system.curve_columns] = 0
        column = np.r_[0.03 * generator.normal(size=system.order), np.zeros(system.outputs)]
        system = system.with_curve(row / np.linalg.norm(row), column, blank.activation.initial(False))
    return system
