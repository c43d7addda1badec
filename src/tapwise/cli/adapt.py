"""The command that runs an adaptive filter over files."""

import copy
import json
import textwrap
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tapwise.cli.delivery import Delivery
from tapwise.cli.options import (
    Files,
    Input,
    Json,
    Output,
    Plot,
    Save,
    Target,
    check_outputs,
    load_filter,
    option,
    reads_signals,
)
from tapwise.cli.terminal import note
from tapwise.report.progress import sample_bar

if TYPE_CHECKING:
    from tapwise.io.pairs import Pair
    from tapwise.io.source import Reading

STRIDE = 8192  # samples, few enough for the progress bar to move under a slow filter


def _list_filters(wanted: bool) -> None:
    if wanted:
        from tapwise.cli.settings import catalogue

        for line in catalogue():
            print(textwrap.fill(line, 100, subsequent_indent=" " * 25))
        raise typer.Exit


@reads_signals
def adapt(
    files: Files,
    output: Output,
    input: Input = None,
    target: Target = None,
    name: Annotated[
        str | None, option("--filter", value="NAME", help="Such as NLMS or RLS; WienerHammerstein by default.")
    ] = None,
    taps: Annotated[str | None, option(value="N[,N]", help="By default 64, or 16,32 around a curve.")] = None,
    rule: Annotated[str | None, option(value="NAME", help="Such as Kalman or Gradient.")] = None,
    settings: Annotated[
        list[str] | None,
        option("--set", value="NAME=VALUE", help="Any other setting, such as step=0.2 or rule.drift=1e-3."),
    ] = None,
    _: Annotated[
        bool, typer.Option("--list", callback=_list_filters, is_eager=True, help="List the filters and settings.")
    ] = False,
    resume: Annotated[Path | None, option(value="MODEL", help="Go on where a saved model stopped.")] = None,
    restart: Annotated[
        bool, option("--restart", help="With --resume: this is a new recording, so begin from rest.")
    ] = False,
    save: Save = None,
    plot: Plot = None,
    as_json: Json = False,
    *,
    reading: "Reading",
) -> None:
    """Learn sample by sample, with any filter.

    Writes the filter's output and then its error, which is the cleaned signal when the input is a noise
    reference. --plot draws the learning curve. Files of any length are streamed.
    """
    if resume and name:
        raise ValueError("a saved model is already a filter of some kind: give --resume or --filter, not both")
    check_outputs([*files, resume], output, save=save, plot=plot)

    from tapwise.cli.models import check_suits, provenance
    from tapwise.cli.records import names_for, resampled
    from tapwise.cli.settings import make_filter, retune
    from tapwise.io.pairs import open_pair
    from tapwise.io.writing import writing
    from tapwise.report.learning import LearningCurve

    shortcuts = [f"{key}={value}" for key, value in (("taps", taps), ("rule", rule)) if value is not None]
    assignments = shortcuts + (settings or [])
    if resume:
        model = load_filter(resume).in_double_precision()  # as files are read
        retune(model, assignments)
        names = names_for(model, files, input, target, reading)
        pair = resampled(open_pair(files, *names, reading=reading), model.freeze().rate)
        check_suits(model, pair.input, pair.target)
    else:
        pair = open_pair(files, input, target, reading=reading)
        model = make_filter(name, assignments, pair.rate)
    if getattr(model, "through", None) is not None:
        raise ValueError("a filter with through= learns from Python: this command's output and error must add up to d")
    if restart:
        model.restart()

    curve = LearningCurve()
    with Delivery() as delivery, ExitStack() as unfinished:
        writer = unfinished.enter_context(writing(output, ["output", "error"], like=pair.target, rate=pair.rate))
        with sample_bar("Adapting", pair.length) as advance:
            for y, error in _results(model, pair):
                writer.write(y, error)
                curve.add(y + error, error)
                advance(len(y))
        with delivery.attempt(output):
            unfinished.close()
        written = None if delivery.faults else output
        note(pair.notes + writer.notes)
        model.labels |= provenance(pair)
        delivery.save(model, save)
        _report(model, curve, pair.rate, written, plot, as_json, delivery)


def _results(model: Any, pair: "Pair") -> Iterator[Any]:
    """Output and error, aligned with the target. After a gap in time the filter begins from rest."""
    from tapwise.cli.models import aligned
    from tapwise.io.blocks import in_records

    def late(record: Iterator[Any]) -> Iterator[Any]:
        for x, d in record:
            for start in range(0, len(x), STRIDE):
                yield model.adapt(x[start : start + STRIDE], d[start : start + STRIDE])
        if model.latency:  # A copy ends the recording, so that the saved model can go on in mid-stream.
            yield copy.deepcopy(model).flush()

    for at, record in enumerate(in_records(pair.blocks(), pair.starts)):
        if at:
            model.restart()
        yield from aligned(late(record), model.latency)


def _report(
    model: Any,
    curve: Any,
    rate: float | None,
    output: Path | None,
    plot: Path | None,
    as_json: bool,
    delivery: Delivery,
) -> None:
    from tapwise.io.images import save_figure
    from tapwise.report.learning import scores_text
    from tapwise.report.settings import settings_text

    whole, final = curve.scores()
    scores = scores_text(whole, final, 2)
    verdict = f"NMSE {scores}" if scores else "The target is silent"
    name = type(model).__name__
    label = f"{name} {settings_text(model)}".strip()
    if plot:
        with delivery.attempt(plot):
            save_figure(curve.figure(verdict, label, rate), plot)
    if as_json:
        print(json.dumps({"filter": name, "samples": curve.samples, "nmse_db": whole, "final_nmse_db": final}))
    else:
        print(f"{label}\n{verdict}")
        if output:
            print(f"Wrote {curve.samples:,} samples of output and error to {typer.format_filename(output)}")
