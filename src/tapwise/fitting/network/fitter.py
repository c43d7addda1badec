"""Fitting a network to a record, from starting points derived from the data."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tapwise.activations import Spline
from tapwise.engine.arrays import Array
from tapwise.fitting.linear import pooled_equations
from tapwise.fitting.network.curves import grid, place_knots, through
from tapwise.fitting.network.descent import NetworkError, NetworkFit, race
from tapwise.fitting.records import Record, Records, Segment, levels_of, require_samples
from tapwise.fitting.simulation import Estimate
from tapwise.fitting.threads import one_blas_thread
from tapwise.signals.spectra import inverse, minimum_phase, transform
from tapwise.structures.levels import Level
from tapwise.structures.network.design import Design
from tapwise.structures.network.starts import single_taps
from tapwise.structures.network.units import set_levels, to_network_units

MOST_UNKNOWNS = 4096
BRANCH_WAYS = ("split", "tap", "later", "earlier")
ROWS_TO_RACE, ROWS_TO_REFINE = 20, 80  # samples for each weight


@dataclass(frozen=True)
class NetworkFitter:
    """The steps of fitting networks to some records, whose levels are given."""

    records: Records
    levels: tuple[Level, Level]
    seed: int = 0
    regularisation: float = 1.0

    def blank(self, design: Design) -> NetworkFit:
        network = design.build(self.records.dtype)
        set_levels(network, *self.levels)
        return NetworkFit(design, network, self.regularisation)

    def excerpt(self, design: Design, rows: int) -> Records:
        return self.records.excerpt(rows * max(design.size, 100))

    def start(self, design: Design, given: dict[int, Array] | None = None) -> NetworkFit:
        """The best of several starts, partly fitted. `given` holds some layers' taps, in the signals' units."""
        if len(design.taps) == 2 and design.units[1] > 1 and not given:
            fewer = replace(design, units=(design.units[0], design.units[1] - 1, design.units[2]))
            return self.add_branch(self.refine(self.start(fewer)))
        fits = []
        for layers in self._starts(design, given or {}):
            fit = self.blank(design)
            chosen = dict(enumerate(layers)) | to_network_units(design, fit.network, given or {})
            for layer, (taps, _, _) in enumerate(design.split(fit.network.weights)):
                taps[:] = chosen[layer]
            fits.append(fit)
        best = race(fits, self.excerpt(design, ROWS_TO_RACE))
        return self._resplit(best) if len(design.taps) == 2 and not given else best

    def _resplit(self, best: NetworkFit) -> NetworkFit:
        """Pass delay from one filter to the other while that helps. No gradient leads that way."""
        design, excerpt = best.design, self.excerpt(best.design, ROWS_TO_RACE)
        shifts = [way * size for size in (1, 2, 5) if size < min(design.taps) for way in (1, -1)]
        for _ in range(min(design.taps)):
            error = best.descend(excerpt, 6).error
            best = race([best, *(self.enlarge(best, design, (shift, -shift)) for shift in shifts)], excerpt, 4)
            if best.error > 0.95 * error:
                break
        return best

    def _starts(self, design: Design, given: dict[int, Array]) -> Iterator[list[Array]]:
        affordable = int(np.clip(4000 // design.unknowns, 2, 24))
        count = 1 if len(given) == len(design.taps) else min(max(min(design.taps), 8), affordable)
        for index in range(count):
            yield single_taps(design, index, count, self.seed, given)
        if len(design.taps) == 2 and not given:
            for first in self._first_filters(design):
                yield [self._unit_power(design, first), np.zeros(1)]

    def _first_filters(self, design: Design) -> list[Array]:
        """Ways to split the best linear model: none of it before the curve, all of it, or half."""
        length, offset, scale = design.taps[0], self.levels[0].offset, self.levels[0].scale
        spans: dict[int, Segment] = {}
        for record, start, stop in self.records.segments:  # each record from its first segment to its last
            spans[id(record)] = spans.get(id(record), Segment(record, start, stop))._replace(stop=stop)
        signals = [span.signals(self.records.memory) for span in spans.values()]
        inputs = design.units[0]
        taps = min(design.memory + 1, sum(len(x) for x, _ in signals) // (2 * inputs + 2))
        equations = pooled_equations((((x - offset) / scale, d[:, :1]) for x, d in signals), max(taps, 1))
        linear = equations.solve(ridge=1e-6)[1:].reshape(-1, inputs).T
        linear = np.pad(linear, ((0, design.inputs(0) - len(linear)), (0, max(length - taps, 0))))
        peak = int((abs(linear) ** 2).sum(0).argmax())
        place = max(min(peak, length // 2), peak - design.taps[1] + 1)
        impulse = np.zeros_like(linear[:, :length])
        impulse[:, place] = linear[:, peak]
        whole = linear[:, max(peak - place, 0) :][:, :length]
        half = np.array([_square_root(response)[:length] for response in linear])
        late = np.pad(half, ((0, 0), (min(place, peak) // 2, 0)))[:, :length]
        return [impulse, np.pad(whole, ((0, 0), (0, length - whole.shape[1]))), half, late]

    def _gain(self, design: Design, taps: Array) -> float:
        """The rms gain of a first filter (inputs, taps) for this record's input."""
        x = (next(self.records.excerpt(4000).signals()).x - self.levels[0].offset) / self.levels[0].scale
        x = np.hstack([x, x.conj()]) if design.conjugate else x
        s = np.sum([np.convolve(signal, row, "valid") for signal, row in zip(x.T, taps, strict=True)], axis=0)
        return float(np.sqrt(np.mean(abs(s) ** 2) / (np.mean(abs(x) ** 2) or 1.0)))

    def _unit_power(self, design: Design, taps: Array) -> Array:
        return taps / (self._gain(design, taps) or 1.0)

    def refine(self, fit: NetworkFit, iterations: int = 60, tolerance: float = 2e-3) -> NetworkFit:
        """Descend on an excerpt, where iterations are cheap."""
        excerpt = self.excerpt(fit.design, ROWS_TO_REFINE)
        for share in (0.25, 0.75):
            place_knots(fit.design, fit.network, self.records)
            fit.descend(excerpt, max(int(share * iterations), 1), tolerance)
        return fit

    def finish(self, fit: NetworkFit, iterations: int = 20) -> NetworkFit:
        """Descend on the whole record."""
        return fit.descend(self.records, iterations, 2e-3)

    def estimate(self, fit: NetworkFit) -> Estimate:
        def information() -> Array:
            excerpt = self.excerpt(fit.design, ROWS_TO_RACE)
            return NetworkError(fit.network, excerpt).linearise()[0] * (self.records.samples / excerpt.samples)

        noise = fit.error * float(np.mean(fit.network.scale**2))
        return Estimate(fit.network, self.levels, fit.error, noise, self.records.samples, information)

    def enlarge(self, fit: NetworkFit, design: Design, shift: tuple[int, int] = (0, 0)) -> NetworkFit:
        """The same model in a design with other sizes, with each filter's taps `shift` places later."""
        larger = self.blank(design)
        larger.damping = min(10 * fit.damping, 1e-4)
        old, new = fit.design.split(fit.network.weights), design.split(larger.network.weights)
        for layer, ((taps, biases, curves), (new_taps, new_biases, new_curves)) in enumerate(
            zip(old, new, strict=True)
        ):
            source, target = taps[:, :, max(-shift[layer], 0) :], new_taps[:, :, max(shift[layer], 0) :]
            common = tuple(slice(size) for size in np.minimum(source.shape, target.shape))
            target[common], new_biases[common[0]] = source[common], biases[common[0]]
            before, after = fit.design.activations[layer], design.activations[layer]
            for unit in range(common[0].stop):
                if before == after:
                    new_curves[unit] = curves[unit]
                elif before and isinstance(after, Spline):
                    points = grid(after, design.complex)
                    new_curves[unit] = through(after, points, before(points, curves[unit]))
        if design.activations != fit.design.activations:
            place_knots(design, larger.network, self.records)
        return larger

    def add_branch(self, fit: NetworkFit) -> NetworkFit:
        """One more branch, begun in the best of several ways."""
        inputs, branches, outputs = fit.design.units
        design = replace(fit.design, units=(inputs, branches + 1, outputs))
        fits = [self.enlarge(fit, design) for _ in BRANCH_WAYS]
        for way, wider in zip(BRANCH_WAYS, fits, strict=True):
            self._begin_branch(wider, way)
        return race(fits, self.excerpt(design, ROWS_TO_RACE))

    def _begin_branch(self, fit: NetworkFit, way: str) -> None:
        design = fit.design
        (first, biases, curves), (second, _, _) = design.split(fit.network.weights)
        count, strongest = len(first) - 1, int(np.linalg.norm(second, axis=(0, 2)).argmax())
        main = first[strongest].copy()
        jitter = np.random.default_rng([self.seed, count]).normal(size=main.shape)
        if way == "split":
            # Two halves of the strongest branch, nudged apart, find what slightly bends its curve.
            nudge = 0.1 * self._gain(design, main) * self._unit_power(design, jitter)
            second[:, strongest] /= 2
            first[strongest], first[-1], second[:, -1] = (main - nudge / 2, main + nudge / 2, second[:, strongest])
            biases[-1], curves[-1] = biases[strongest], curves[strongest]
            return
        if way == "tap":
            taps = np.zeros_like(main)
            taps[count % len(main), (abs(main) ** 2).sum(0).argmax()] = 1
        else:
            taps = np.roll(main, (count + 1) // 2 * (1 if way == "later" else -1), axis=1)
        first[-1] = self._unit_power(design, taps + 0.03 * abs(taps).max() * jitter)


def _square_root(response: Array) -> Array:
    """The minimum-phase filter whose magnitude is the square root of this one's."""
    padded = np.pad(response, (0, 15 * len(response)))
    magnitude = abs(transform(padded))
    if not magnitude.any():
        return response
    return inverse(minimum_phase(np.sqrt(magnitude + 1e-3 * magnitude.max()), padded), padded)[: len(response)]


def fit_network(design: Design, records: list[Record], given: dict[int, Array], centred: bool, seed: int) -> Estimate:
    if design.unknowns > MOST_UNKNOWNS:
        raise ValueError(f"fit takes at most {MOST_UNKNOWNS:,} parameters, not {design.unknowns:,}: lower taps")
    require_samples(records, design.memory, design.size // design.units[-1], "this network", "lower taps")
    fitter = NetworkFitter(Records.whole(records, design.memory), levels_of(records, centred), seed)
    if not fitter.levels[0].rms.any():
        raise ValueError("x is constant, so nothing can be learned from it")
    with one_blas_thread():
        return fitter.estimate(fitter.finish(fitter.refine(fitter.start(design, given))))
