"""One unit's curve as a C expression. The package's own activations are exact, and a user's is tabulated."""

from typing import TypeGuard

import numpy as np

from tapwise.activations import Activation, Bend, Curve, LinearTanh, ScaledTanh, Spline
from tapwise.engine.arrays import Array
from tapwise.exporting.syntax import Code, Dialect, comment
from tapwise.exporting.tabulation import DEGREE, tabulated
from tapwise.model.pieces import Pieces, pieces

# The C function of each, and the slow operation in it.
FORMULAS: dict[type, tuple[str, str]] = {
    Bend: ("bend", "square root"),
    LinearTanh: ("linear_tanh", "hyperbolic tangent"),
    ScaledTanh: ("scaled_tanh", "hyperbolic tangent"),
}


def is_tabulated(activation: Activation) -> TypeGuard[Curve]:
    return isinstance(activation, Curve) and type(activation) not in FORMULAS


def curve(code: Code, c: Dialect, activation: Activation, parameters: Array, name: str, reach: float, s: str) -> str:
    """The curve's value at `s`. Any constants are defined under `name`, and a table goes as far as `reach`."""
    kind = type(activation)
    if type(activation) is Spline:
        return _spline(code, c, pieces(activation, parameters), name, s)
    if kind in FORMULAS:
        function, operation = FORMULAS[kind]
        code.helpers.append(f"{function}.c")
        code.cost.update({"multiplication": 1, "division": 1, operation: 1})
        return f"{function}({s}, {c.number(parameters[0].real)})"
    if is_tabulated(activation):
        return _table(code, c, activation, parameters, name, reach, s)
    raise ValueError(f"the activation {kind.__name__} cannot be written as C: only Spline and subclasses of Curve can")


def gain(
    code: Code, c: Dialect, activation: Activation, parameters: Array, name: str, reach: float, r: str
) -> tuple[str, str]:
    """For complex signals: the real and imaginary parts of the gain at the amplitude `r`."""
    if type(activation) is Spline:
        knots, coefficients = pieces(activation, parameters)
        real = _spline(code, c, Pieces(knots, coefficients.real), f"{name}_real", r)
        return real, _spline(code, c, Pieces(knots, coefficients.imag), f"{name}_imag", r)
    code.cost["division"] += 1
    return f"{r} > 0 ? {curve(code, c, activation, parameters, name, reach, r)} / {r} : 0", "0"


def _spline(code: Code, c: Dialect, spline: Pieces, name: str, s: str) -> str:
    origin = round(-2 * spline.knots[0] / spline.width) / 2  # zero is at a knot or midway
    fields = f"{name}_pieces, {len(spline.coefficients) - 1}, {c.listed(np.array([origin, 1 / spline.width]))}"
    code.helpers.append("spline.c")
    code.definitions.append(
        f"{c.array(f'{name}_pieces', spline.coefficients)}\nstatic const struct spline {name} = {{{fields}}};"
    )
    code.cost["multiplication"] += 4
    return f"spline_at(&{name}, {s})"


def _table(code: Code, c: Dialect, activation: Curve, parameters: Array, name: str, reach: float, s: str) -> str:
    table = tabulated(activation, parameters, reach, c.limits)
    low, high = table.edges[[0, -1]]
    code.helpers.append("table.c")
    code.definitions.append(
        f"{c.array(f'{name}_edges', table.edges)}\n{c.array(f'{name}_pieces', table.pieces)}\n"
        f"static const struct table {name} = {{{name}_edges, {name}_pieces, {len(table.edges)}}};"
    )
    code.remarks.append(
        f"{comment(type(activation).__name__)} is tabulated to {table.tolerance:g} of its size from {low:.4g} to "
        f"{high:.4g}, and goes on straight beyond."
    )
    code.cost.update({"multiplication": DEGREE + 1, "table search step": len(table.edges).bit_length()})
    return f"table_at(&{name}, {s})"
