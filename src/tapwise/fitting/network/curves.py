"""Keeping a spline's knots where the data is."""

import numpy as np

from tapwise.activations import Spline
from tapwise.engine.arrays import Array
from tapwise.fitting.records import Records
from tapwise.structures.network.design import Design
from tapwise.structures.network.structure import Network

TAIL = 1e-4  # the share of samples that may lie beyond each end, so that a click does not set the span
EXCERPT = 100_000


def curve_inputs(design: Design, network: Network, records: Records) -> list[Array]:
    """For each layer, what enters its activations: (samples, units)."""
    pieces = []
    for x, _ in records.excerpt(EXCERPT).signals():
        z, sums = network._scaled(x).T, []
        for (taps, biases, curves), activation in zip(design.split(network.weights), design.activations, strict=True):
            s = np.array([sum(np.convolve(*pair, "valid") for pair in zip(z, unit, strict=True)) for unit in taps])
            z = s = s + biases[:, None]
            sums.append(s.T)
            if activation:
                z = np.array([activation(*pair) for pair in zip(s, curves, strict=True)])
        pieces.append(sums)
    return [np.concatenate(layer) for layer in zip(*pieces, strict=True)]


def extent(s: Array, tail: float = TAIL) -> Array:
    """(units, 2): the range of s, or from zero to the greatest amplitude."""
    low, high = np.quantile(abs(s) if np.iscomplexobj(s) else s, [tail, 1 - tail], axis=0)
    return np.stack([0 * low if np.iscomplexobj(s) else low, high], axis=1)


def grid(spline: Spline, complex_signals: bool) -> Array:
    points = np.linspace(0 if complex_signals else -spline.span, spline.span, 4 * spline.intervals + 5)
    return points.astype(complex) if complex_signals else points


def through(spline: Spline, points: Array, values: Array) -> Array:
    """The parameters with which the spline passes nearest to the values."""
    return np.linalg.lstsq(spline.derivatives(points)[1], values)[0]


def place_knots(design: Design, network: Network, records: Records) -> None:
    """Move scale and offset between taps and curves, so that the data just fills each spline's span."""
    layers = zip(design.split(network.weights), curve_inputs(design, network, records), strict=True)
    for layer, ((taps, biases, curves), s) in enumerate(layers):
        spline = design.activations[layer]
        if not (isinstance(spline, Spline) and all(design.free(layer))):
            continue
        points = grid(spline, design.complex)
        for unit, (low, high) in enumerate(extent(s)):
            centre = 0.0 if design.complex else (low + high) / 2
            stretch = (high - centre) / spline.span
            # New knots cannot follow the old curve exactly, so a fair placing is left alone.
            if stretch > 1e-6 and (abs(np.log(stretch)) > 0.2 or abs(centre) > 0.2 * spline.span):
                curves[unit] = through(spline, points, spline(points * stretch + centre, curves[unit]))
                taps[unit] /= stretch
                biases[unit] = (biases[unit] - centre) / stretch
