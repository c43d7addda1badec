"""The command that makes a predistorter from captures."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tapwise.cli.delivery import Delivery
from tapwise.cli.options import Input, Json, Plot, Save, Target, check_outputs, option, reads_signals
from tapwise.cli.terminal import note

if TYPE_CHECKING:
    from tapwise.io.source import Reading

Captures = Annotated[
    list[Path],
    typer.Argument(metavar="SENT RECEIVED", help="Two files for each capture, or one file that holds both signals."),
]


@reads_signals
def predistort(
    files: Captures,
    input: Input = None,
    target: Target = None,
    gain: Annotated[float | None, option(value="G", help="The gain to aim for; by default that at the peaks.")] = None,
    peak: Annotated[
        float | None, option(value="A", help="The drive's limit; by default the peak that was sent.")
    ] = None,
    bandwidth: Annotated[float | None, option(value="HZ", help="The channel's width; found by default.")] = None,
    spacing: Annotated[
        float | None, option(value="HZ", help="To the adjacent channels; by default they touch.")
    ] = None,
    equalise: Annotated[
        bool | None, option("--equalise/--no-equalise", help="Flatten the linear response too, or keep it.")
    ] = None,
    output: Annotated[
        Path | None, option("--output", "-o", value="FILE", help="Write the drive for the next capture.")
    ] = None,
    save: Save = None,
    plot: Plot = None,
    as_json: Json = False,
    *,
    reading: "Reading",
) -> None:
    """Linearise an amplifier or a loudspeaker.

    From what was sent and what came back, finds the filter to put before it. The first capture is made
    without predistortion. Send the drive that -o writes, and name that capture too, for a better filter.
    --plot draws the spectra, AM/AM and AM/PM.
    """
    check_outputs(files, output, save=save, plot=plot)

    from tapwise.cli.records import open_like, open_records
    from tapwise.io.writing import writing
    from tapwise.predistortion import job

    pairs = open_records(files[:2], input, target, reading)
    each = 2 if len(files[:2]) > len(pairs) else 1  # files in a capture
    if len(files) % each:
        raise ValueError(f"each capture needs two files, what was sent and what came back, but there are {len(files)}")
    for at in range(2, len(files), each):
        pairs.append(open_like(pairs[0], files[at : at + each], input, target, str(files[at])))
    if any(pair.starts for pair in pairs):
        raise ValueError("a capture has gaps in time: give one stretch of it")
    records = [(pair.input.read(), pair.target.read()) for pair in pairs]  # their lengths and delays may differ
    note(text for pair in pairs for text in pair.notes)
    found = job.predistort(
        records=records,
        gain=gain,
        peak=peak,
        bandwidth=bandwidth,
        spacing=spacing,
        equalise=equalise,
        rate=pairs[0].rate,
    )
    found.model.labels["input"] = pairs[0].input.names
    with Delivery() as delivery:
        delivery.save(found.model, save)
        if output:
            with delivery.attempt(output):
                with writing(output, ["drive"], like=pairs[0].input, rate=pairs[0].rate) as writer:
                    writer.write(found.model.predict(records[0][0]))
                note(writer.notes)
        if plot:
            with delivery.attempt(plot):
                found.plot(plot)
        print(json.dumps(found.summary(), allow_nan=False) if as_json else found)
