"""`export`: a model as a file that other tools take."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from tapwise.engine.checks import check_choice, check_flag, check_number
from tapwise.exporting.program import program
from tapwise.filters.base import Filter
from tapwise.filters.echo import EchoCanceller
from tapwise.filters.frozen import FrozenFilter
from tapwise.io.atomic import replacing
from tapwise.model.description import described, restored
from tapwise.model.frozen import FrozenModel

OPTIONS = {".c": ("precision", "self_test"), ".json": (), ".mat": ("at",)}  # that apply to each format alone


def export(
    model: Filter | FrozenModel,
    path: str | os.PathLike[str],
    *,
    precision: Literal["single", "double"] | None = None,
    self_test: bool = False,
    at: ArrayLike | None = None,
    rate: float | None = None,
) -> list[Path]:
    """Write what a filter has learned, in the format that the suffix names. A failed export writes nothing.

    Args:
        model: A filter, or what its `freeze` gave.
        path: "amp.c" writes C99 source and "amp.h", with `amp_state`, `amp_init` and `amp_process`.
            "amp.json" writes the model without the means of learning, for `load`.
            "amp.mat" writes the matrices of `linearise`, for MATLAB and Simulink.
        precision: For C. By default samples are `float`, and so is the arithmetic unless this model would lose
            accuracy by it, which a warning then says. "single" and "double" use that one type throughout.
        self_test: For C: add `amp_self_test` and its test vectors.
        at: For ".mat": the operating point, as for `linearise`.
        rate: In hertz, if not the model's own.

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
    for name, given in {"precision": precision, "self_test": self_test, "at": at is not None}.items():
        if given and name not in OPTIONS[suffix]:
            raise ValueError(f"the option {name} does not apply to a {suffix} file")
    if isinstance(model, EchoCanceller) and suffix != ".mat":
        raise ValueError(
            "an EchoCanceller cannot be exported, as it works only by following the room and the clocks: "
            "export its freeze() for the room's present taps"
        )
    frozen = _frozen(model, rate)
    if suffix == ".c":
        return _write_c(frozen, path, precision, self_test)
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


def _write_c(model: FrozenModel, path: Path, precision: str | None, self_test: bool) -> list[Path]:
    paths = [path, path.with_suffix(".h")]
    source, header = program(model, path.stem, precision, self_test)
    with replacing(paths[0]) as new_source, replacing(paths[1]) as new_header:
        new_source.write_text(source, encoding="utf-8")
        new_header.write_text(header, encoding="utf-8")
    return paths


def _write_matrices(model: FrozenModel, path: Path, at: ArrayLike | None) -> None:
    from scipy.io import savemat

    system = model.linearise(at)
    variables = {name: getattr(system, name) for name in "ABCD"}
    variables["Ts"] = 1 / model.rate if model.rate else -1.0  # which is MATLAB's word for unknown
    variables["latency"] = np.float64(model.lookahead)
    with replacing(path) as temporary, temporary.open("wb") as file:
        savemat(file, variables, do_compression=True)
