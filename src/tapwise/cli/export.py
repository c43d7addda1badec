"""The command that writes a saved model for other tools."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from tapwise.cli.options import Model, check_outputs, option
from tapwise.cli.terminal import note


def export(
    model: Model,
    output: Annotated[Path, option("--output", "-o", value="FILE", help="The result, as .c, .json or .mat.")],
    precision: Annotated[
        Literal["single", "double"] | None,
        option(help="For .c: one type throughout. By default samples are float, and so is all that safely can be."),
    ] = None,
    self_test: Annotated[bool, option("--self-test", help="For .c: add a self-test with test vectors.")] = False,
    at: Annotated[
        str | None, option(value="LEVEL", help="For .mat: the input to linearise about; several as 1.5,0.")
    ] = None,
    rate: Annotated[float | None, option(value="HZ", help="The sample rate, if not the model's own.")] = None,
) -> None:
    """Write a saved model as C, JSON or matrices.

    amp.c comes with amp.h, and is C99 that needs only the standard library. A .json file holds the model without
    the means of learning. A .mat file holds A, B, C, D and Ts for small signals, for MATLAB and Simulink.
    """
    check_outputs([model], output, output.with_suffix(".h") if output.suffix.lower() == ".c" else None)
    level = None if at is None else _level(at)

    from tapwise.exporting import job
    from tapwise.filters.base import load

    loaded = load(model)
    note([f"{model} has not learned from any signal yet"] * (not loaded.samples))
    written = job.export(loaded, output, precision=precision, self_test=self_test, at=level, rate=rate)
    print(f"Wrote {' and '.join(map(typer.format_filename, written))}")


def _level(text: str) -> complex | list[complex]:
    try:
        levels = [complex(word) if "j" in word else float(word) for word in text.split(",")]
    except ValueError:
        raise ValueError(f"--at takes a number, or one for each input as in 1.5,0, not {text!r}") from None
    return levels if levels[1:] else levels[0]
