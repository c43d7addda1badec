"""The symbols that may be sent: decisions among them, and the statistics that a blind start needs."""

from typing import NamedTuple

import numpy as np

from tapwise.engine.arrays import Array, Scalar
from tapwise.engine.compiler import part
from tapwise.engine.scalars import like, square, times

CELLS = 128  # along each side of the table of guesses


@part
class Constellation(NamedTuple):
    originals: Array  # as the user gave them
    unit: float  # their rms
    points: Array  # in that unit
    guesses: Array  # the point nearest to each cell of a square grid
    cells_per_unit: float
    certain: float  # a point at less than this squared distance is the nearest
    real: bool
    kurtosis: float
    modulus_gain: float  # makes the modulus error as steep as a decision's error is
    symmetry: int  # the lowest power of the symbols whose mean is not zero
    moment: complex  # that mean
    closed_eye: float  # the power of the decision error when the output says nothing of the symbols

    def decide(self, y: Scalar) -> int:
        """The index of the nearest point."""
        nearest = self.guesses[self.cell(y.real), self.cell(y.imag)]
        least = square(y - self.points[nearest])
        if least > self.certain:
            for k in range(self.points.size):
                if square(y - self.points[k]) < least:
                    nearest, least = np.uint16(k), square(y - self.points[k])
        return nearest

    def cell(self, coordinate: float) -> np.uintp:
        place = coordinate * self.cells_per_unit + CELLS / 2
        return np.uintp(np.int32(min(place, CELLS - 1) if place > 0 else 0))

    def modulus_target(self, y: Scalar) -> Scalar:
        """Where the constant-modulus criterion (Godard, 1980) would move an output. It needs no carrier phase."""
        along = like(y, y.real) if self.real else y
        return along + times(along, self.modulus_gain * (self.kurtosis - square(along)))


def constellation(originals: Array, dtype: np.dtype) -> Constellation:
    """From distinct complex points."""
    from scipy.spatial import KDTree

    unit = float(np.sqrt(np.mean(abs(originals) ** 2)))
    points = originals / unit
    tree, real = KDTree(np.c_[points.real, points.imag]), not points.imag.any()

    def nearest(values: Array) -> tuple[Array, Array]:
        return tree.query(np.stack([values.real, values.imag], axis=-1))

    cells_per_unit = CELLS / (3 * abs(points).max())
    centres = (np.arange(CELLS) + 0.5 - CELLS / 2) / cells_per_unit
    spacing = tree.query(tree.data, k=2)[0][:, 1].min()
    kurtosis, gaussian_kurtosis = np.mean(abs(points) ** 4), 3 if real else 2
    moments = np.array([np.mean(points**power) for power in range(1, 65)])
    symmetry = 1 + int(np.argmax(abs(moments) > 0.05))

    # An eye is closed by a carrier that spins the points, or by interference that spreads them evenly.
    spun = points[:, None] * np.exp(2j * np.pi * np.arange(97) / 97)
    spread = np.linspace(-(3**0.5), 3**0.5, 10_001) + 0j
    return Constellation(
        originals=originals.astype(dtype),
        unit=unit,
        points=points.astype(dtype),
        guesses=nearest(centres[:, None] + 1j * centres)[1].astype(np.uint16),
        cells_per_unit=float(cells_per_unit),
        certain=float(spacing / 2) ** 2,
        real=real,
        kurtosis=float(kurtosis),
        modulus_gain=1 / max(float(gaussian_kurtosis - kurtosis), 0.25),
        symmetry=symmetry,
        moment=complex(moments[symmetry - 1]),
        closed_eye=float(np.mean(nearest(spread if real else spun)[0] ** 2)),
    )
