"""The command that runs a saved model over a file."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tapwise.cli.options import Input, Model, Output, check_outputs
from tapwise.cli.terminal import note
from tapwise.report.progress import sample_bar

if TYPE_CHECKING:
    from tapwise.filters.base import Filter
    from tapwise.io.signals import Signal


def apply(
    model: Model,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The file with the input.")],
    output: Output,
    input: Input = None,
) -> None:
    """Run a saved model over a file.

    The model starts from rest and learns nothing. The result is aligned with the input and as long.
    Files of any length are streamed.
    """
    check_outputs([model, file], output)

    from tapwise.cli.models import aligned, check_suits
    from tapwise.filters.base import load
    from tapwise.io.writing import writing

    loaded = load(model).in_double_precision()  # as files are read
    signal = _open_input(file, input, loaded)
    note(signal.notes + [f"{model} has not learned from any signal yet"] * (not loaded.samples))
    check_suits(loaded, signal)
    with writing(output, ["output"], like=signal) as writer, sample_bar("Applying", signal.length) as advance:
        for (block,) in aligned(_responses(loaded, signal), loaded.latency):
            writer.write(block)
            advance(len(block))
    note(writer.notes)
    print(f"Wrote {writer.length:,} samples to {typer.format_filename(output)}")


def _open_input(file: Path, names: str | None, model: "Filter") -> "Signal":
    """Unless told otherwise, the signals with the names that the model learned from."""
    from tapwise.cli.models import if_held
    from tapwise.io.signals import choose_signal, open_source
    from tapwise.model.about import kept_names

    source = open_source(file)
    kept = None if names else if_held(source, kept_names(model.about, "input"))
    signal = choose_signal(source, names or kept, "--input", model.layout.inputs if model.layout else None)
    if kept and len(kept) < len(source.channels):
        signal.notes.append(f"using {signal}; --input chooses another signal")
    return signal


def _responses(model: "Filter", signal: "Signal") -> Iterator[tuple[Any]]:
    """The model's output, block by block and late, and then a note if the input left its range."""
    from tapwise.cli.models import RangeWatch

    watch = RangeWatch(model)
    model.restart()
    for x in signal.blocks():
        watch.see(x)
        yield (model.filter(x),)
    yield (model.flush(),)
    note(watch.notes(signal.names))
