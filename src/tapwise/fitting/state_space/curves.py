"""Where a new curve should go: which mix of signals it hears, and where its output enters."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from tapwise.activations import Spline
from tapwise.activations.warping import FILL, warped
from tapwise.engine.arrays import Array
from tapwise.fitting.state_space.fit import Fit
from tapwise.fitting.state_space.gauge import regauged, spanning
from tapwise.fitting.state_space.runs import signals
from tapwise.structures.state_space.system import System

DEGREE = 6  # of the polynomial that stands for the curve
STEEPNESS = (30.0, 1000.0)
MOST_NAMED = 4  # inputs, outputs or curves that are tried by themselves


class Proposal(NamedTuple):
    gain: float  # the share of the error that it promises to remove
    system: System  # with the new curve, which has no effect yet


def directions(system: System, generator: np.random.Generator, random: int) -> list[Array]:
    """Rows on v: the outputs, their rates of change, the inputs, the other curves' outputs, and random mixes."""
    unit, outputs = np.eye(system.matrix.shape[1]), system.matrix[system.output_rows]
    rates = outputs[:, system.state_columns] @ (system.matrix[system.state_rows] - unit[system.state_columns])
    named = (outputs, rates, unit[1 : 1 + system.inputs], unit[system.curve_columns])
    mixes = generator.normal(size=(random, len(unit)))
    mixes[:, system.curve_columns] = 0
    mixes[::2, : system.state_columns.start] *= not system.order
    return [*(row for rows in named for row in generator.permutation(rows)[:MOST_NAMED]), *mixes]


def proposals(fit: Fit, generator: np.random.Generator, random: int = 4) -> list[Proposal]:
    """Places for one more curve, the most promising first. The best two are also tried with knots that crowd."""
    fit = fit.restarted(regauged(fit.system, fit.data)).on_openings()
    v, rows = signals(fit.system, fit.data), directions(fit.system, generator, random)
    plain = sorted(((_screened(fit, v, row, 0.0), row) for row in rows), key=lambda pair: -pair[0].gain)
    steep = [(_screened(fit, v, row, steepness), rival) for rival, row in plain[:2] for steepness in STEEPNESS]
    better = [proposal for proposal, rival in steep if proposal.gain > 1.1 * rival.gain]
    return sorted([*(proposal for proposal, _ in plain), *better], key=lambda proposal: -proposal.gain)


def _screened(fit: Fit, v: Array, row: Array, steepness: float) -> Proposal:
    """Finds by one regression how much a curve could gain, and where its output should enter.

    While a curve has no effect, its input is a known signal. So polynomials of that signal are added as inputs,
    and the Jacobian by their weights is that of a curve entering at each state, each output and each later curve.
    """
    system, span, z = fit.system, fit.system.span, v @ row
    centre, size = spanning(z, steepness, span, float(np.median(z)))
    row = (row - centre * np.eye(len(row))[0]) / (size if size > 1e-9 else 1.0)
    basis = chebvander(np.clip(warped(v @ row, steepness, span) / (FILL * span), -1, 1), DEGREE)
    data = replace(fit.data, x=np.ascontiguousarray(np.c_[fit.data.x, basis[:, 1:]]))
    objective = replace(fit, system=system.with_inputs(DEGREE), data=data).objective()
    held, new = np.split(objective.places.matrix[:, 1 + system.inputs :][:, :DEGREE], [system.place_for(row)])
    gram, gradient = objective.products()
    products = np.block([[gram, gradient[:, None]], [gradient, fit.error * data.values]])
    gain, column = _best_entry(products, new, held)
    if isinstance(system.activation, Spline) and system.activation.adaptive:
        return Proposal(gain, system.with_curve(row, column, np.zeros(system.shapes.shape[1]), steepness))
    return Proposal(gain, system.with_curve(row, 0 * column, system.activation.initial(False), steepness))


def _best_entry(products: Array, new: Array, held: Array) -> tuple[float, Array]:
    """The weights at the places `new` (entries, degrees) must be a column times one polynomial, and the old ones are
    free. Returns the share of the error removed, and that column, scaled so that a straight curve has unit effect."""
    entries, places = len(new), np.append(new, -1)
    if not np.isfinite(products).all() or not products[-1, -1]:
        return 0.0, np.eye(entries)[-1]
    old = np.setdiff1d(np.arange(len(products) - 1), np.append(new, held))
    cross = products[old[:, None], places]
    left = products[places[:, None], places] - cross.T @ _solve(products[old[:, None], old], cross)
    gram, gradient = left[:-1, :-1].reshape(entries, DEGREE, entries, DEGREE), left[:-1, -1].reshape(new.shape)
    whole = products[new.reshape(-1, 1), new.ravel()].reshape(gram.shape)
    gram = gram + 1e-7 * whole  # what the old weights can nearly do is mostly rounding

    def column_for(polynomial: Array) -> tuple[float, Array]:
        column = _solve(np.einsum("iajb,a,b->ij", gram, polynomial, polynomial), gradient @ polynomial)
        return float(column @ gradient @ polynomial), column

    gain, column = max(map(column_for, np.eye(DEGREE)), key=lambda found: found[0])
    for _ in range(4):  # alternating least squares
        gain, column = column_for(_solve(np.einsum("iajb,i,j->ab", gram, column, column), column @ gradient))
    effect = column @ whole[:, 0, :, 0] @ column
    if not effect > 0:
        return 0.0, np.eye(entries)[-1]
    return gain / products[-1, -1], column * np.sqrt(whole[-1, 0, -1, 0] / effect)


def _solve(gram: Array, right: Array) -> Array:
    return np.linalg.solve(gram + np.diag(1e-8 * abs(gram.diagonal()) + 1e-14 * abs(gram).max() + 1e-300), right)
