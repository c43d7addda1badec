"""Arguments that several commands share, and the checks made before work starts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer


def option(*names: str, help: str, value: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=value, show_default=False)


Files = Annotated[
    list[Path], typer.Argument(metavar="FILE", help="A file with input and target, or one for each, in that order.")
]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model.")]
Input = Annotated[str | None, option(value="NAME", help="The input's name or column; several as 2,3.")]
Target = Annotated[str | None, option(value="NAME", help="The target's name or column.")]
Output = Annotated[
    Path, option("--output", "-o", value="FILE", help="The result, as .wav, .flac, .csv, .npy, .mat and so on.")
]
Save = Annotated[Path | None, option(value="MODEL", help="Save the model, as JSON.")]
Plot = Annotated[Path | None, option(value="IMAGE", help="Draw a figure, as .png, .svg or .pdf.")]
Json = Annotated[bool, option("--json", help="Print one JSON object, and nothing else.")]


def check_outputs(inputs: Sequence[Path | None], *outputs: Path | None, plot: Path | None = None) -> None:
    """Refuse now what could not be written, or would destroy something, once the work is done."""
    from tapwise.io.atomic import replacing
    from tapwise.io.images import check_image_name
    from tapwise.io.writing import refuse_overwriting

    if plot:
        check_image_name(plot)
    paths = [path for path in (*outputs, plot) if path]
    for at, path in enumerate(paths):
        refuse_overwriting(path, [source for source in inputs if source])
        if path.resolve() in (other.resolve() for other in paths[:at]):
            raise ValueError(f"{path} is named for two results: give each its own name")
        try:
            with replacing(path):
                raise _Rehearsed
        except _Rehearsed:
            pass


class _Rehearsed(Exception):
    """Abandons a write that has been shown to be possible."""
