"""The command that writes a saved model for other tools."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from tapwise.cli.options import Model, check_outputs, option
from tapwise.cli.terminal import note


def export(
    model: Model,
    output: Annotated[Path, option("--output", "-o", value="FILE", help="The result, as .c, .o, .json or .mat.")],
    precision: Annotated[
        Literal["single", "double"] | None,
        option(
            help="For .c and .o: one type throughout. By default samples are float, and so is all that safely can be."
        ),
    ] = None,
    self_test: Annotated[bool, option("--self-test", help="For .c: add a self-test with test vectors.")] = False,
    at: Annotated[
        str | None, option(value="LEVEL", help="For .mat: the input to linearise about; several as 1.5,0.")
    ] = None,
    rate: Annotated[float | None, option(value="HZ", help="The sample rate, if not the model's own.")] = None,
    target: Annotated[
        str | None, option(value="TRIPLE", help="For .o: such as aarch64-linux-gnu or wasm32. By default this machine.")
    ] = None,
    cpu: Annotated[str | None, option(value="NAME", help="For .o: such as x86-64-v3 or cortex-m7.")] = None,
    fresh: Annotated[bool, option("--fresh", help="For .o: start with nothing learned.")] = False,
) -> None:
    """Write a saved model as C, an object file, JSON or matrices.

    amp.c comes with amp.h, and is C99 that needs only the standard library. amp.o also comes with amp.h, and goes
    on learning. A .json file holds the model without the means of learning. A .mat file holds A, B, C, D and Ts for
    small signals, for MATLAB and Simulink.
    """
    check_outputs([model], output, output.with_suffix(".h") if output.suffix.lower() in (".c", ".o") else None)
    level = None if at is None else _level(at)

    from tapwise.exporting import job
    from tapwise.filters.base import load

    loaded = load(model)
    note([f"{model} has not learned from any signal yet"] * (not loaded.samples and output.suffix.lower() != ".o"))
    written = job.export(
        loaded,
        output,
        precision=precision,
        self_test=self_test,
        at=level,
        rate=rate,
        target=target,
        cpu=cpu,
        fresh=fresh,
    )
    print(f"Wrote {' and '.join(map(typer.format_filename, written))}")


def _level(text: str) -> complex | list[complex]:
    try:
        levels = [complex(word) if "j" in word else float(word) for word in text.split(",")]
    except ValueError:
        raise ValueError(f"--at takes a number, or one for each input as in 1.5,0, not {text!r}") from None
    return levels if levels[1:] else levels[0]
