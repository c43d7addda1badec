"""The command that removes echo or interference from a recording."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tapwise.cli.options import Json, Output, Plot, check_outputs, option
from tapwise.cli.terminal import note
from tapwise.report.progress import sample_bar

if TYPE_CHECKING:
    from tapwise.cancellation.methods import Method
    from tapwise.report.cancelling import Cancelling

PLOTTED_PIECE = 0.25  # seconds between points of the delay's curve


def cancel(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="REFERENCE... SIGNAL",
            help="One or more references, then the signal to clean; or one file that holds both.",
        ),
    ],
    output: Output,
    reference: Annotated[
        str | None, option(value="NAME", help="The reference's name or column; several as 2,3.")
    ] = None,
    signal: Annotated[str | None, option(value="NAME", help="The signal's name or column.")] = None,
    tail: Annotated[float | None, option(value="SECONDS", help="How long the room rings; 0.256 by default.")] = None,
    taps: Annotated[int | None, option(value="N", help="Use RLS, with N taps on each reference.")] = None,
    delay: Annotated[
        float, option(value="SECONDS", help="Delay the references first, or advance them; in samples if no rate.")
    ] = 0.0,
    rate: Annotated[float | None, option(value="HZ", help="For files that do not give their rate.")] = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Remove from a signal the echo or interference that references explain.

    The result is aligned with the signal, and has its length, rate and sample format. Sound from 8 kHz
    up goes through the echo canceller, which finds delays of up to a second; slower signals go through
    multichannel RLS. Files of any length are streamed.
    """
    check_outputs(files, output, plot=plot)

    from tapwise.cancellation.inputs import Inputs
    from tapwise.cancellation.methods import choose_method
    from tapwise.cli.models import aligned
    from tapwise.io.writing import writing
    from tapwise.report.cancelling import Cancelling

    inputs = Inputs(files, reference, signal, rate)
    if not inputs.rate and taps is None:
        note(["the rate is not known, so a short RLS filter is used; for sound, give --rate"])
    method, account = choose_method(inputs, taps, tail, delay), Cancelling()
    piece = math.ceil(PLOTTED_PIECE * inputs.rate) if plot and inputs.rate else None
    with (
        writing(output, ["cleaned"], like=inputs.signal, rate=inputs.rate) as writer,
        sample_bar("Cancelling", inputs.signal.length) as advance,
    ):
        for removed, cleaned in aligned(method.results(inputs, piece), method.model.latency):
            writer.write(cleaned)
            account.add(removed + cleaned, cleaned, method.delays[0])
            advance(len(cleaned))
    note(inputs.notes + writer.notes)
    _report(method, account, inputs.rate, output, plot, as_json)


def _report(
    method: "Method", account: "Cancelling", rate: float | None, output: Path, plot: Path | None, as_json: bool
) -> None:
    from tapwise.io.images import save_figure
    from tapwise.report.learning import scores_text

    curve = account.curve
    whole, final = (None if db is None else 0.0 - db for db in curve.scores())
    scores = scores_text(whole, final, 1)
    verdict = f"Reduced by {scores}" if scores else "The signal is silent"
    delays = [None if math.isnan(delay) else delay for delay in method.delays[0].tolist()]
    found = _findings(delays, method.drift_ppm, rate)
    if plot:
        following = method.drift_ppm is not None
        save_figure(account.figure(verdict, f"{method.label}. {found}", rate, following), plot)
    if as_json:
        facts = {
            "filter": type(method.model).__name__,
            "samples": curve.samples,
            "rate": rate,
            "reduction_db": whole,
            "final_reduction_db": final,
            "delay_samples": delays,
            "delay_ms": [1000 * delay / rate if rate and delay is not None else None for delay in delays],
            "drift_ppm": method.drift_ppm,
        }
        print(json.dumps(facts))
    else:
        print(f"{method.label}\n{verdict}\n{found}")
        print(f"Wrote {curve.samples:,} samples to {typer.format_filename(output)}")


def _findings(delays: list[float | None], drift_ppm: float | None, rate: float | None) -> str:
    if all(delay is None for delay in delays):
        return "No trace of the reference was found"
    scale, unit = (1000 / rate, "ms") if rate else (1, "samples")
    listed = ", ".join("none" if delay is None else f"{scale * delay:.4g} {unit}" for delay in delays)
    return f"Delay {listed}" + ("" if drift_ppm is None else f"; clock drift {round(drift_ppm):+d} ppm")
