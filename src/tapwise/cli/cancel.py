"""The command that removes echo or interference from a recording."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tapwise.cli.delivery import Delivery
from tapwise.cli.options import Json, Output, Plot, check_outputs, option, reads_signals
from tapwise.cli.terminal import note
from tapwise.report.progress import sample_bar

if TYPE_CHECKING:
    from tapwise.cancellation.methods import Method
    from tapwise.io.source import Reading
    from tapwise.report.cancelling import Cancelling

PLOTTED_PIECE = 0.25  # seconds between points of the delay's curve


@reads_signals
def cancel(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="REFERENCE... SIGNAL",
            help="One or more references, then the signal to clean; or one file that holds both, or only a signal.",
        ),
    ],
    output: Output,
    reference: Annotated[
        list[str] | None, option(value="NAME", help="The reference's name or column; several as 2,3.")
    ] = None,
    signal: Annotated[list[str] | None, option(value="NAME", help="The signal's name or column.")] = None,
    hum: Annotated[bool, option("--hum", help="There is no reference: remove mains hum from the signals.")] = False,
    suppress: Annotated[bool, option("--suppress", help="Also attenuate the echo that subtracting leaves.")] = False,
    tail: Annotated[float | None, option(value="SECONDS", help="How long the room rings; 0.256 by default.")] = None,
    taps: Annotated[int | None, option(value="N", help="Use RLS, with N taps on each reference.")] = None,
    delay: Annotated[
        float, option(value="SECONDS", help="Delay the references first, or advance them; in samples if no rate.")
    ] = 0.0,
    plot: Plot = None,
    as_json: Json = False,
    *,
    reading: "Reading",
) -> None:
    """Remove from a signal the echo or interference that references explain.

    The result is aligned with the signal, and has its length, rate, offset and sample format. Three methods
    are tried: a tonal reference removes hum and its harmonics, a short path is cancelled by RLS, and a room by
    the echo canceller. The references may be up to 10 s early or late. Without any, mains hum is removed.
    Files of any length are streamed.
    """
    check_outputs(files, output, plot=plot)

    from tapwise.cancellation.choice import USUAL_RATE, Options, choose_method
    from tapwise.cancellation.inputs import Inputs
    from tapwise.io.writing import writing
    from tapwise.report.cancelling import Cancelling

    inputs = Inputs(files, ",".join(reference or []) or None, ",".join(signal or []) or None, reading, alone=hum)
    method, account = choose_method(inputs, Options(taps, tail, delay, suppress)), Cancelling(inputs.opening[1])
    if not inputs.rate and method.name == "EchoCanceller":
        note([f"the rate is not known, so this is taken for sound at {USUAL_RATE:,} Hz; if it is not, give --rate"])
    piece = math.ceil(PLOTTED_PIECE * inputs.rate) if plot and inputs.rate else None
    with (
        writing(output, ["cleaned"], like=inputs.signal, rate=inputs.rate) as writer,
        sample_bar("Cancelling", inputs.signal.length) as advance,
    ):
        for removed, cleaned in method.results(inputs.pieces(), piece):
            writer.write(cleaned if cleaned.shape[1] > 1 else cleaned[:, 0])
            account.add(removed + cleaned, cleaned, method.delays)
            advance(len(cleaned))
    note(inputs.notes + writer.notes)
    with Delivery() as delivery:
        _report(method, account, inputs.rate, output, plot, as_json, delivery)


def _report(
    method: "Method",
    account: "Cancelling",
    rate: float | None,
    output: Path,
    plot: Path | None,
    as_json: bool,
    delivery: Delivery,
) -> None:
    from tapwise.io.images import save_figure
    from tapwise.report.learning import scores_text

    curve = account.curve
    whole, final = (None if db is None else 0.0 - db for db in curve.scores())
    scores = scores_text(whole, final, 1)
    verdict = f"Reduced by {scores}" if scores else "The signal is silent"
    delays = [None if math.isnan(delay) else delay for delay in method.delays.tolist()]
    found = _findings(delays, method, rate)
    if plot:
        following = method.drift_ppm is not None
        with delivery.attempt(plot):
            save_figure(account.figure(verdict, f"{method.label}. {found}", rate, following), plot)
    if as_json:
        facts = {
            "filter": method.name,
            "samples": curve.samples,
            "rate": rate,
            "reduction_db": whole,
            "final_reduction_db": final,
            "delay_samples": delays,
            "delay_ms": [1000 * delay / rate if rate and delay is not None else None for delay in delays],
            "drift_ppm": method.drift_ppm,
            "hum_hz": [rate * tone if rate else None for tone in method.tones],
        }
        print(json.dumps(facts))
    else:
        print(f"{method.label}\n{verdict}\n{found}")
        print(f"Wrote {curve.samples:,} samples to {typer.format_filename(output)}")


def _findings(delays: list[float | None], method: "Method", rate: float | None) -> str:
    if method.tones:
        unit = "Hz" if rate else "cycles a sample"
        listed = ", ".join(f"{(rate or 1) * tone:.4g} {unit}" for tone in method.tones)
        return f"{'Reference' if delays else 'Mains'} at {listed}"
    if not delays:
        return "No mains hum was found"
    if all(delay is None for delay in delays):
        return "No trace of the reference was found"
    scale, unit = (1000 / rate, "ms") if rate else (1, "samples")
    listed = ", ".join("none" if delay is None else f"{scale * delay:.4g} {unit}" for delay in delays)
    return f"Delay {listed}" + ("" if method.drift_ppm is None else f"; clock drift {round(method.drift_ppm):+d} ppm")
