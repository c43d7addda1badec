"""Arguments that several commands share, and the checks made before work starts."""

import functools
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from tapwise.filters.base import Filter


def option(*names: str, help: str, value: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=value, show_default=False)


Files = Annotated[
    list[Path], typer.Argument(metavar="FILE", help="A file with input and target, or one for each, in that order.")
]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model.")]
Input = Annotated[list[str] | None, option(value="NAME", help="The input's name or column; several as 2,3.")]
Target = Annotated[list[str] | None, option(value="NAME", help="The target's name or column.")]
Output = Annotated[
    Path, option("--output", "-o", value="FILE", help="The result, as .wav, .flac, .csv, .npy, .mat and so on.")
]
Save = Annotated[Path | None, option(value="MODEL", help="Save the model, as JSON.")]
Plot = Annotated[Path | None, option(value="IMAGE", help="Draw a figure, as .png, .svg or .pdf.")]
Json = Annotated[bool, option("--json", help="Print one JSON object, and nothing else.")]


# The fields of `Reading`, with their defaults.
READING = {
    "rate": (float | None, None, option(value="HZ", help="The sample rate; it overrules the file's.")),
    "time": (str | None, None, option(value="NAME", help="The column of times, or none to ignore them.")),
    "time_unit": (str | None, None, option(value="UNIT", help="The unit of the times, such as us, ms or h.")),
    "resample": (bool, False, option("--resample", help="Convert a signal whose rate is not the one needed.")),
    "iq": (bool, False, option("--iq", help="Each two channels are I and Q.")),
    "raw": (str | None, None, option(value="TYPE", help="For bare samples: s16, f32, cu8, cf32 and so on.")),
    "channels": (int, 1, option(value="N", help="How many a raw file interleaves.")),
    "sheet": (str | None, None, option(value="NAME", help="A workbook's sheet; the longest by default.")),
    "decimal": (str | None, None, option(value="MARK", help="A table's decimal mark, if 1,095 leaves it in doubt.")),
    "encoding": (str | None, None, option(value="NAME", help="A text's code page, such as cp1251.")),
}


def reads_signals(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that say how files are read, which reach it as its `reading`."""
    own = {name: each for name, each in inspect.signature(command).parameters.items() if name != "reading"}
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, info])
        for name, (kind, default, info) in READING.items()
        if name not in own
    ]

    @functools.wraps(command)
    def with_reading(**given: Any) -> None:
        from tapwise.io.reading import Reading

        command(**{name: given[name] for name in own}, reading=Reading(**{name: given[name] for name in READING}))

    parameters = [*own.values(), *added]
    with_reading.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_reading.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_reading


def load_filter(path: Path) -> "Filter":
    """For the commands that need a model from an input to a target."""
    from tapwise.filters.base import Filter, load

    loaded: object = load(path)
    if not isinstance(loaded, Filter):
        raise ValueError(f"{path} holds an equaliser, which only the command export takes")
    return loaded


def check_outputs(
    inputs: Sequence[Path | None], *outputs: Path | None, save: Path | None = None, plot: Path | None = None
) -> None:
    """Refuse now what could not be written, or would destroy something, once the work is done."""
    from tapwise.io.atomic import replacing
    from tapwise.io.images import check_image_name
    from tapwise.io.writing import refuse_overwriting

    if plot:
        check_image_name(plot)
    paths = [path for path in (*outputs, save, plot) if path]
    for at, path in enumerate(paths):
        refuse_overwriting(path, [source for source in inputs if source])
        if path.resolve() in (other.resolve() for other in paths[:at]):
            raise ValueError(f"{path} is named for two results: give each its own name")
        try:
            with replacing(path):
                raise _Rehearsed
        except _Rehearsed:
            pass
    if save and save.is_file() and not may_be_model(save):  # as when the name is forgotten in --save *.csv
        raise ValueError(f"{save} is not a model and will not be overwritten: give --save a name like model.json")


def may_be_model(path: Path) -> bool:
    """Whether it is JSON by its name or its first byte, or is empty."""
    if path.suffix.lower() == ".json" or not path.is_file():
        return True
    with path.open("rb") as file:
        return file.read(2).rstrip() in (b'{"', b"{", b"")


class _Rehearsed(Exception):
    """Abandons a write that has been shown to be possible."""
