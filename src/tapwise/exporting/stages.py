"""The C for each kind of stage. Stage n writes the signals x<n>, as departures from rest."""

import textwrap
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tapwise.activations.warping import LIMIT, warped
from tapwise.engine.arrays import Array
from tapwise.exporting.curves import curve, gain, is_tabulated
from tapwise.exporting.precision import increments
from tapwise.exporting.probes import peaks, with_chain
from tapwise.exporting.syntax import INDENT, Code, Dialect, counted, indented
from tapwise.model.frozen import FrozenModel
from tapwise.model.stages import Chain, Curves, Delay, Polynomial, StateEquations, Sum, Taps, interleaved, levels

HEADROOM = 16  # how far a table reaches, over the most that the trained range was seen to drive its curve


class Place(NamedTuple):
    model: FrozenModel  # the stages before this one
    number: int  # from 1
    source: int  # the number of the signals that it reads
    level: Array  # what enters the stage at rest

    def call(self, stateful: bool = True) -> str:
        return f"stage{self.number}({'state, ' * stateful}x{self.source}, x{self.number});"


def write_chain(code: Code, c: Dialect, model: FrozenModel, source: int) -> int:
    """The stages as they are, from the signals of number `source`. Returns the number of their result."""
    resting = levels(model.stages, model.resting_input)
    for at, stage in enumerate(model.stages):
        number = code.new_signals(len(interleaved(resting[at + 1])))
        WRITERS[type(stage)](
            code, c, stage, Place(replace(model, stages=model.stages[:at]), number, source, resting[at])
        )
        source = number
    return source


def write_sum(code: Code, c: Dialect, stage: Sum, place: Place) -> None:
    """Each member works in departures from its own rest, which need not be that of the sum."""
    results, resting = [], -stage.held(place.level)
    for branch in stage.branches():
        rest = c.rounded(interleaved(branch.resting_input)).astype(float).view(place.level.dtype)
        source = place.source
        if (shift := interleaved(place.level - rest)).any():
            source = code.new_signals(len(shift))
            code.calls += [f"x{source}[{i}] = {c.plus(f'x{place.source}[{i}]', s)};" for i, s in enumerate(shift)]
        results.append(write_chain(code, c, with_chain(place.model, Chain(branch.stages, rest)), source))
        resting += levels(branch.stages, rest)[-1]
    for j, constant in enumerate(interleaved(resting)):
        code.calls.append(f"x{place.number}[{j}] = {c.plus(' + '.join(f'x{n}[{j}]' for n in results), constant)};")


def write_delay(code: Code, c: Dialect, stage: Delay, place: Place) -> None:
    n, width = place.number, len(interleaved(place.level))
    code.definitions.append(c.filled("delay.c", n=n, width=width, samples=stage.samples))
    code.members += [f"{c.type} delayed{n}[{stage.samples}][{width}];", f"size_t oldest{n};"]
    code.calls.append(place.call())


def write_taps(code: Code, c: Dialect, stage: Taps, place: Place) -> None:
    paths, n = stage.small_signal(place.level), place.number
    outputs, inputs, taps = paths.shape
    table = c.array(f"taps{n}", paths.swapaxes(1, 2).reshape(outputs, -1))
    summary = f"{counted(taps, 'tap')}, from {counted(inputs, 'signal')} to {outputs}"
    sizes = {"inputs": inputs, "outputs": outputs, "length": taps * inputs}
    code.helpers += ["remember.c", "dot.c"]
    code.definitions.append(c.filled("taps.c", n=n, summary=summary, table=table, **sizes))
    code.members += [f"{c.type} past{n}[2 * {taps * inputs}];", f"size_t newest{n};"]
    code.calls.append(place.call())
    code.cost["multiplication"] += paths.size


def write_curves(code: Code, c: Dialect, stage: Curves, place: Place) -> None:
    n, resting, lines = place.number, stage.held(place.level), []
    reaches = HEADROOM * peaks(place.model) if is_tabulated(stage.activation) else np.zeros(len(resting))
    for j, (s, y) in enumerate(zip(place.level, resting, strict=True)):
        unit = code, c, stage.activation, stage.parameters[j], f"curve{n}_{j}", reaches[j]
        if np.isrealobj(s):
            lines.append(f"y[{j}] = {c.plus(curve(*unit, c.plus(f'x[{j}]', s)), -y)};")
            continue
        i, q = 2 * j, 2 * j + 1
        lines += [
            f"const real s{j}[2] = {{{c.plus(f'x[{i}]', s.real)}, {c.plus(f'x[{q}]', s.imag)}}};",
            f"const real r{j} = amplitude(s{j});",
            f"const real g{j}[2] = {{{', '.join(gain(*unit, f'r{j}'))}}};",
            f"y[{i}] = {c.plus(f'g{j}[0] * s{j}[0] - g{j}[1] * s{j}[1]', -y.real)};",
            f"y[{q}] = {c.plus(f'g{j}[0] * s{j}[1] + g{j}[1] * s{j}[0]', -y.imag)};",
        ]
        code.helpers.append("amplitude.c")
        code.cost.update({"multiplication": 6, "square root": 1})
    summary = "a curve on each signal" if np.isrealobj(resting) else "a gain g against the amplitude r of each signal s"
    code.definitions.append(c.filled("curves.c", n=n, summary=summary, body=indented(lines)))
    code.calls.append(place.call(stateful=False))


def write_polynomial(code: Code, c: Dialect, stage: Polynomial, place: Place) -> None:
    n, parts, width = place.number, 1 + np.iscomplexobj(place.level), len(interleaved(place.level))
    if abs(place.level[0]) > 1e-9:  # a delay line of zeros must be rest
        raise ValueError("a polynomial whose input rests away from zero cannot be written as C")
    highest = int(stage.terms[:, 2].max())
    frame = parts + highest + 1  # a sample, and the powers of its envelope
    places = ", ".join(f"{{{a * frame}, {b * frame + parts + p}}}" for a, b, p in stage.terms)
    tables = [
        f"static const int places{n}[{len(stage.terms)}][2] = {{\n{indented(textwrap.wrap(places, 100))}\n}};",
        c.array(f"coefficients{n}", interleaved(stage.coefficients[:, None])),
    ]
    sums = ["y[0] += gain * k[0] * s[0];"]
    if parts == 2:
        sums = ["y[0] += gain * (k[0] * s[0] - k[1] * s[1]);", "y[1] += gain * (k[0] * s[1] + k[1] * s[0]);"]
        code.helpers.append("amplitude.c")
        code.cost["square root"] += 1
    sizes = {"parts": parts, "width": width, "frame": frame, "terms": len(stage.terms)}
    texts = {"tables": "\n".join(tables), "sums": indented(sums, 2), "envelope": ("*now", "amplitude(now)")[parts - 1]}
    code.helpers += ["remember.c", "limit.c"]
    code.definitions.append(c.filled("polynomial.c", n=n, length=(stage.memory + 1) * frame, **sizes, **texts))
    code.members += [f"{c.type} past{n}[2 * {(stage.memory + 1) * frame}];", f"size_t newest{n};"]
    code.calls.append(place.call())
    code.cost["multiplication"] += highest + len(stage.terms) * (2, 6)[parts - 1]


def write_state_equations(code: Code, c: Dialect, stage: StateEquations, place: Place) -> None:
    matrix, resting = increments(stage, place.level, c)
    inputs, order, count = len(stage.input_offset), len(stage.resting_state), len(resting)
    names = ["", *(f"u[{i}]" for i in range(inputs)), *(f"s[{i}]" for i in range(order))]
    names += [f"w{k}" for k in range(count)]

    def equation(target: str, row: Array, whole: bool = False) -> str:
        """A `whole` one names every signal, so that the compiler finds none unused."""
        terms = [(value, name) for value, name in zip(row, names, strict=True) if value or (whole and name)]
        code.cost["multiplication"] += sum(bool(name) for _, name in terms)
        return c.assignment(target, terms)

    lines = []
    for k, steepness in enumerate(stage.steepness):
        reach = float(warped(np.array(np.inf), steepness, stage.span))
        unit = code, c, stage.curves.activation, stage.curves.parameters[k], f"curve{place.number}_{k}", reach
        w = curve(*unit, _warp(code, c, f"z{k}", steepness, stage.span))
        lines += [equation(f"const real z{k}", matrix[k]), f"{INDENT}const real w{k} = {c.plus(w, -resting[k])};", ""]
    lines += [equation(f"y[{j}]", row, whole=True) for j, row in enumerate(matrix[count + order :])]
    lines += ["", *(equation(f"change[{i}]", row) for i, row in enumerate(matrix[stage.state_rows]))]
    code.helpers.append("accumulate.c")
    code.definitions.append(c.filled("state_equations.c", n=place.number, order=order, body="\n".join(lines)))
    code.members += [f"{c.type} s{place.number}[{order}];", f"{c.type} carry{place.number}[{order}];"]
    code.calls.append(place.call())


def _warp(code: Code, c: Dialect, z: str, steepness: float, span: float) -> str:
    limited = f"limit({z}, {c.number(LIMIT * span)})"
    code.helpers.append("limit.c")
    if not steepness:
        return limited
    code.helpers.append("compress.c")
    code.cost.update({"multiplication": 3, "square root": 1, "logarithm": 1})
    return f"{c.number(span / np.arcsinh(steepness))} * compress({c.number(steepness / span)} * {limited})"


WRITERS: dict[type, Callable[[Code, Dialect, Any, Place], None]] = {
    Taps: write_taps,
    Delay: write_delay,
    Sum: write_sum,
    Curves: write_curves,
    Polynomial: write_polynomial,
    StateEquations: write_state_equations,
}
