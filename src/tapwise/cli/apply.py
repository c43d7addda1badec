"""The command that runs a saved model over a file."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tapwise.cli.options import Input, Model, Output, check_outputs, load_filter, option, reads_signals
from tapwise.cli.terminal import note
from tapwise.report.progress import sample_bar

if TYPE_CHECKING:
    from tapwise.filters.base import Filter
    from tapwise.io.signals import Signal
    from tapwise.io.source import Reading


@reads_signals
def apply(
    model: Model,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The file with the input.")],
    output: Output,
    input: Input = None,
    target: Annotated[
        list[str] | None, option(value="NAME", help="Measured targets in FILE, to forecast from.")
    ] = None,
    band: Annotated[
        float | None, option(value="LEVEL", help="Also write the band that holds this share, as 0.9.")
    ] = None,
    ahead: Annotated[
        int | None, option(value="N", help="Use only targets that are so many samples old; 1 by default.")
    ] = None,
    *,
    reading: "Reading",
) -> None:
    """Run a saved model over a file.

    The model starts from rest and learns nothing. The result is aligned with the input and as long.
    Files of any length are streamed.

    --target or --band makes it a forecast, for which the file is read whole. It goes on from the last target
    through any rows that have only an input.
    """
    check_outputs([model, file], output)

    from tapwise.cli.models import check_suits
    from tapwise.io.signals import choose_signal, together
    from tapwise.io.writing import writing

    loaded = load_filter(model).in_double_precision()  # as files are read
    signal = _open_input(file, input, loaded, reading)
    measured = None
    if target:
        signal, measured = together([signal, choose_signal(signal.source, target, "--target", None)])
    said = signal.notes
    note(said + [f"{model} has not learned from any signal yet"] * (not loaded.samples))
    check_suits(loaded, signal, measured)
    if ahead is not None and not target:
        raise ValueError("--ahead needs the measured targets: name them with --target")
    names = ["output"] if band is None else ["output", "low", "high"]
    if target or band is not None:
        blocks = _forecasts(loaded, signal, measured, band, 1 if ahead is None else ahead)
    else:
        blocks = _responses(loaded, signal)
    with writing(output, names, like=signal) as writer, sample_bar("Applying", signal.length) as advance:
        for results in blocks:
            writer.write(*results)
            advance(len(results[0]))
    note([text for text in signal.notes if text not in said] + writer.notes)
    print(f"Wrote {writer.length:,} samples to {typer.format_filename(output)}")


def _open_input(file: Path, names: list[str] | None, model: "Filter", reading: "Reading") -> "Signal":
    """Unless told otherwise, the signals with the names that the model learned from."""
    from tapwise.cli.models import if_held
    from tapwise.io.formats import open_source
    from tapwise.io.signals import choose_signal
    from tapwise.io.source import rates_differ
    from tapwise.model.labels import kept_names

    source = open_source(file, reading)
    kept = None if names else if_held(source, kept_names(model.labels, "input"))
    signal = choose_signal(source, names or kept, "--input", model.layout.inputs if model.layout else None)
    if kept and len(kept) < len(source.channels):
        signal.remarks.append(f"using {signal}; --input chooses another signal")
    rate = model.freeze().rate
    return signal.at_rate(rate) if reading.resample and rate and rates_differ(signal.rate, rate) else signal


def _forecasts(
    model: "Filter", signal: "Signal", target: "Signal | None", level: float | None, ahead: int
) -> Iterator[list[Any]]:
    """For each record, the expected targets and then any band's two edges."""
    import numpy as np

    x = signal.read()
    for rows in np.split(np.arange(len(x)), signal.starts):
        measured = target.samples(rows[0], rows[-1] + 1) if target else None
        found = model.forecast(x[rows], measured, ahead=ahead, level=0.9 if level is None else level)
        yield list(found[:1] if level is None else found)


def _responses(model: "Filter", signal: "Signal") -> Iterator[list[Any]]:
    """The model's output, from rest in each record, and then a note if the input left its range."""
    from tapwise.cli.models import aligned
    from tapwise.io.blocks import in_records
    from tapwise.model.ranges import RangeWatch, without_range_warnings

    watch = RangeWatch(model.input_range, model.layout is not None and model.layout.dtype.kind == "c")

    def late(record: Iterator[Any]) -> Iterator[tuple[Any]]:
        model.restart()
        for (x,) in record:
            watch.see(x)
            with without_range_warnings():
                y = model.filter(x)
            yield (y,)
        yield (model.flush(),)

    for record in in_records(zip(signal.blocks()), signal.starts):
        yield from aligned(late(record), model.latency)
    note(watch.notes(signal.names))
