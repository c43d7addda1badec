"""`export`: a model as a file that other tools take."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from tapwise.engine.checks import check_choice, check_flag, check_number
from tapwise.exporting.program import check_header_name, program
from tapwise.filters.base import Filter
from tapwise.filters.echo import EchoCanceller
from tapwise.filters.equaliser import Equaliser
from tapwise.filters.frozen import FrozenFilter
from tapwise.io.atomic import replacing
from tapwise.model.description import described, restored
from tapwise.model.frozen import FrozenModel

# The options that apply to each format.
OPTIONS = {
    ".c": ("precision", "self_test", "rate"),
    ".o": ("precision", "target", "cpu", "fresh"),
    ".json": ("rate",),
    ".mat": ("at", "rate"),
}


def export(
    model: Filter | Equaliser | FrozenModel,
    path: str | os.PathLike[str],
    *,
    precision: Literal["single", "double"] | None = None,
    self_test: bool = False,
    at: ArrayLike | None = None,
    rate: float | None = None,
    target: str | None = None,
    cpu: str | None = None,
    fresh: bool = False,
) -> list[Path]:
    """Write what a filter has learned, in the format that the suffix names. A failed export writes nothing.

    Args:
        model: A filter, or what its `freeze` gave.
        path: "amp.c" writes C99 source and "amp.h", with `amp_state`, `amp_init` and `amp_process`.
            "amp.o" writes an object file and "amp.h": the filter itself, which goes on learning.
            "amp.json" writes the model without the means of learning, for `load`.
            "amp.mat" writes the matrices of `linearise`, for MATLAB and Simulink.
        precision: For C. By default samples are `float`, and so is the arithmetic unless this model would lose
            accuracy by it, which a warning then says. "single" and "double" use that one type throughout.
            An object's arithmetic is by default the filter's own. On a processor without double it is single,
            but for the arrays that need more unless "single" is asked for.
        self_test: For C: add `amp_self_test` and its test vectors.
        at: For ".mat": the operating point, as for `linearise`. By default it is the typical one, if that is known.
        rate: In hertz, if not the model's own.
        target: For ".o": an LLVM triple, such as "aarch64-linux-gnu", "wasm32" or "thumbv7em-none-eabihf".
            By default the object is for this very processor.
        cpu: For ".o": a processor of that family, such as "x86-64-v3" or "cortex-m7", if not its most modest.
        fresh: For ".o": start with nothing learned, and not from the filter's present state.

    Returns:
        The files that were written.

    >>> import tapwise as tw
    >>> tw.export(tw.load("amplifier.json"), "amp.c")  # doctest: +SKIP
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix not in OPTIONS:
        raise ValueError(f"cannot export to {path}: the name must end in one of {', '.join(OPTIONS)}")
    check_choice("precision", precision, (None, "single", "double"))
    check_flag("self_test", self_test)
    check_flag("fresh", fresh)
    options = {"precision": precision, "self_test": self_test, "at": at, "rate": rate}
    options |= {"target": target, "cpu": cpu, "fresh": fresh}
    for name, value in options.items():
        if value is not None and value is not False and name not in OPTIONS[suffix]:
            raise ValueError(f"the option {name} does not apply to a {suffix} file")
    if suffix == ".o":
        from tapwise.exporting.objects.job import object_file
        from tapwise.exporting.objects.targets import target_of

        _check_header(path)
        return _write_with_header(path, *object_file(model, path.stem, target_of(target, cpu), precision, fresh))
    if isinstance(model, Equaliser):
        raise ValueError("an Equaliser works only by following its channel, so export it to an object file, .o")
    if isinstance(model, EchoCanceller) and suffix != ".mat":
        raise ValueError(
            "an EchoCanceller works only by following the room and the clocks, so export it to an object file, .o, "
            "or export its freeze() for the room's present taps"
        )
    frozen = _frozen(model, rate)
    if suffix == ".c":
        _check_header(path)
        source, header = program(frozen, path.stem, precision, self_test)
        return _write_with_header(path, source.encode(), header)
    if suffix == ".json":
        FrozenFilter.write(path, frozen, model.about if isinstance(model, Filter) else {})
    else:
        _write_matrices(frozen, path, at)
    return [path]


def _frozen(model: Filter | FrozenModel, rate: float | None) -> FrozenModel:
    """Checked, and in double precision: folding a large offset into single-precision biases would lose digits."""
    if isinstance(model, Filter):
        single = model.layout and model.layout.dtype.char in "fF"
        model = (model.in_double_precision() if single else model).freeze()
    if not isinstance(model, FrozenModel):
        raise ValueError(
            f"export takes a filter or a frozen model, such as identify's .model, not {type(model).__name__}"
        )
    if rate is not None:
        check_number("rate", rate, 0, ends="()")
    checked = restored(described(model), model.origin)
    rate = float(rate) if rate else model.rate
    return replace(checked, rate=rate, inputs=model.inputs, targets=model.targets, findings=model.findings)


def _check_header(path: Path) -> None:
    """The user names the code and not its header, so a header of their own must not be lost."""
    check_header_name(path.stem)
    header = path.with_suffix(".h")
    if header.is_file() and b"exported by tapwise" not in header.read_bytes().partition(b"\n")[0]:
        raise ValueError(f"{header} was not written by tapwise and will not be overwritten: choose another name")


def _write_with_header(path: Path, code: bytes, header: str) -> list[Path]:
    paths = [path, path.with_suffix(".h")]
    with replacing(paths[0]) as new_code, replacing(paths[1]) as new_header:
        new_code.write_bytes(code)
        new_header.write_text(header, encoding="utf-8")
    return paths


def _write_matrices(model: FrozenModel, path: Path, at: ArrayLike | None) -> None:
    from scipy.io import savemat

    system = model.linearise("typical" if at is None and "typical" in model.findings else at)
    variables = {name: getattr(system, name) for name in "ABCD"}
    variables["Ts"] = 1 / model.rate if model.rate else -1.0  # which is MATLAB's word for unknown
    variables["latency"] = np.float64(model.lookahead)
    with replacing(path) as temporary, temporary.open("wb") as file:
        savemat(file, variables, do_compression=True)
