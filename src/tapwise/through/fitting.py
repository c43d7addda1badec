"""Least squares on the error behind a plant."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import fft
from scipy.signal import oaconvolve

from tapwise.engine.arrays import Array, double
from tapwise.engine.drivers import constrain
from tapwise.fitting.levenberg import minimise, successive_halving
from tapwise.fitting.linear import NormalEquations, pooled_equations
from tapwise.fitting.records import Record, Records, joined, levels_of, require_samples
from tapwise.fitting.simulation import Estimate, SimulationError, response
from tapwise.fitting.threads import one_blas_thread
from tapwise.through.filtered_x import controller
from tapwise.through.plant import Plant
from tapwise.through.port import port
from tapwise.through.structure import behind

MOST_UNKNOWNS = 4096
WEAK = 1e-3  # of the plant's greatest power gain: where it is weaker, no drive is sought
EXCERPT = 80  # samples for each unknown, on which starts are raced


class PlantError(SimulationError):
    """An `Objective` for a structure in double precision, behind a plant."""

    def __init__(self, inner: Any, plant: Plant, records: Records, scale: Array | float = 1.0) -> None:
        super().__init__(behind(inner, plant, port(inner.weights.dtype, 1.0), scale, False), records, scale)
        self.inner, self.plant, self.metric = inner, plant, None
        if not inner._linear():  # a step counts as the prior does, which keeps curves smooth and frozen parts frozen
            prior = inner._prior()
            self.free, self.metric = prior.diagonal() > 0, np.linalg.pinv(prior, hermitian=True)

    def stiffness(self, gram: Array) -> Array:
        return super().stiffness(gram) if self.metric is None else 0.1 * self.values * self.metric

    def constrain(self) -> None:
        constrain(self.inner)

    def _segments(self) -> Iterator[Record]:
        """The plant needs the derivatives of the samples before a segment too, so they pass with unknown targets."""
        for x, d in self.records.signals():
            self.rest()
            yield Record(x, np.where(np.arange(len(d))[:, None] < self.records.memory, np.nan, d))

    def errors(self) -> Array:
        """Without the derivatives, which are most of the work."""
        total = np.zeros(self.plant.targets)
        for x, d in self.records.signals():
            self.inner._rest()
            error = d - self.plant(response(self.inner, x, self.plant.drives))
            total += np.sum(abs(error[self.records.memory :]) ** 2, axis=0)
        return total / np.square(self.scale)


class LinearFit(NamedTuple):
    taps: Array  # (drives, inputs, taps)
    powers: tuple[float, float, float]  # of the filtered input, the target and the error
    samples: int
    information: Callable[[], Array]


def fit_linear(plant: Plant, records: Sequence[Record], taps: int, ridge: float, centred: bool = False) -> LinearFit:
    """Exact through FIR paths. Through any other plant that is the start for Levenberg-Marquardt.

    If `centred`, a constant in the error does not count.
    """
    if ridge and not plant.is_path:
        raise ValueError("ridge needs through to be FIR taps")
    records, inputs = [record.aligned(-plant.ahead) for record in records], records[0].x.shape[1]
    size, lead = taps * inputs * plant.drives, _lead(plant, records)
    require_samples(records, taps - 1 + lead, size, f"fitting {taps} taps through this plant", "lower taps")
    equations = _filtered_equations(plant, records, taps, lead, centred)
    weights = equations.solve(False, ridge)
    order = np.arange(size).reshape(taps, plant.drives, inputs).swapaxes(0, 1).ravel()  # as a `Controller` has them
    inner = controller(taps, inputs, plant.drives, weights.dtype)
    inner.weights[:] = weights[order, 0]
    power, target = equations.gram.diagonal()[1:].real.mean(), equations.energy[0]
    powers = power / equations.samples, target / equations.samples, equations.error(weights)[0]
    if not plant.is_path:
        if inner.coordinates.size > MOST_UNKNOWNS:
            raise ValueError(f"fit through this plant takes at most {MOST_UNKNOWNS:,} parameters: lower taps")
        objective = PlantError(inner, plant, Records.whole(records, taps - 1 + lead))
        with one_blas_thread():
            powers = *powers[:2], minimise(objective, 30).error
    return LinearFit(inner._taps(), powers, equations.samples, lambda: equations.regularised(False)[order][:, order])


def _lead(plant: Plant, records: Sequence[Record]) -> int:
    """The samples of a record that the plant's unknown first state spoils, as far as they can be spared."""
    return plant.memory if plant.is_path else min(plant.memory, max(len(x) for x, _ in records) // 4)


def _filtered_equations(
    plant: Plant, records: Sequence[Record], taps: int, lead: int, centred: bool = False
) -> NormalEquations:
    """Each target is a record of its own, whose inputs are x' for each drive and input."""
    if centred:  # roughly at first, so that large offsets cost no digits
        x_mean, d_mean = (signal.mean(0) for signal in joined(records))
        records = [Record(x - x_mean, d - d_mean) for x, d in records]

    def filtered(target: int) -> Iterator[Record]:
        for x, d in records:
            silent = plant(np.zeros((len(x), plant.drives), plant.rest.dtype)) if len(x) else d
            paths = plant.response[target].T[:, :, None]
            passed = oaconvolve(x.astype(double(x.dtype))[:, None], paths, axes=0)[lead : len(x)]
            yield Record(passed.reshape(len(passed), plant.drives * x.shape[1]), (d - silent)[lead:, [target]])

    each = [pooled_equations(filtered(target), taps) for target in range(plant.targets)]
    moments = [_moments(one, centred) for one in each]
    gram, cross, energy = (np.sum(terms, axis=0) for terms in zip(*moments, strict=True))
    return NormalEquations(gram, cross, energy, sum(one.samples for one in each), each[0].inputs)


def _moments(equations: NormalEquations, centred: bool) -> tuple[Array, Array, Array]:
    """Its sums of products, which if `centred` are about the means."""
    gram, cross, energy, samples, _ = equations
    if not centred:
        return gram, cross, energy
    means = gram[:, :1] / samples
    return gram - means * gram[0], cross - means * cross[0], energy - abs(cross[0]) ** 2 / samples


def fit_structure(
    plant: Plant, records: Sequence[Record], estimate: Callable[[list[Record]], Estimate], memory: int
) -> Estimate:
    """`estimate` fits the structure to drives. That gives the starts for the fit behind the plant."""
    records = [record.aligned(-plant.ahead) for record in records if len(record.x) > plant.ahead]
    lead = memory + _lead(plant, records) if records else 0
    require_samples(records, lead, 1, "fitting through this plant", "record more")
    whole, levels = Records.whole(records, lead), levels_of(records)
    dtype = records[0].x.dtype
    with one_blas_thread():
        starts = [
            estimate([Record(x, drives(plant, x, d).astype(dtype)) for x, d in records]).structure
            for drives in (_ideal_drives, _linear_drives(plant, records, memory + 1))
        ]
        excerpt = whole.excerpt(EXCERPT * max(starts[0].unknowns().size, 100))
        rivals = [PlantError(start, plant, excerpt, levels[1].scale) for start in starts]
        best = successive_halving(rivals, lambda rival: minimise(rival, 12).error)
        damping = minimise(best, 60, 3e-3).damping
        objective = PlantError(best.inner, plant, whole, levels[1].scale)
        error = minimise(objective, 10, 3e-3, damping).error
    noise = error * float(np.mean(levels[1].scale ** 2))
    return Estimate(best.inner, levels, error, noise, whole.samples, lambda: objective.linearise()[0])


def _linear_drives(plant: Plant, records: Sequence[Record], taps: int) -> Callable[[Plant, Array, Array], Array]:
    """Those of the best linear filter. They are causal and free of noise, but know nothing of the curves."""
    weights = _filtered_equations(plant, records, taps, _lead(plant, records)).solve(False, WEAK)
    filters = weights.reshape(taps, plant.drives, -1)
    return lambda plant, x, d: oaconvolve(x[:, None], filters, axes=0)[: len(x)].sum(2)


def _ideal_drives(plant: Plant, x: Array, d: Array) -> Array:
    """Those that would give the target, by iterative learning control with the plant's linear inverse."""
    size = fft.next_fast_len(len(d) + 2 * plant.response.shape[2])
    paths = fft.fft(plant.response, size).transpose(2, 0, 1)
    gram = paths.conj().mT @ paths
    undo = np.linalg.solve(gram + WEAK * abs(gram).max() * np.eye(plant.drives), paths.conj().mT)
    drives = np.tile(plant.rest, (len(d), 1)).astype(double(d.dtype))
    error, step = d - plant(drives), 1.0
    for _ in range(16):
        change = fft.ifft(undo @ fft.fft(error, size, axis=0)[..., None], axis=0)[: len(d), :, 0]
        tried = _within(plant, drives + step * (change if np.iscomplexobj(d) else change.real))
        if np.linalg.norm(left := d - plant(tried)) < np.linalg.norm(error):
            drives, error = tried, left
        else:
            step /= 2
    return drives


def _within(plant: Plant, drives: Array) -> Array:
    """A target that the plant cannot reach would call for any drive at all."""
    if plant.limits is None:
        return drives
    if np.iscomplexobj(drives):
        return drives / np.maximum(abs(drives) / plant.limits[1], 1)
    return drives.clip(*plant.limits)
