"""The command that finds a model of a recorded system."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from tapwise.cli.delivery import Delivery
from tapwise.cli.options import Files, Input, Json, Plot, Save, Target, check_outputs, option, reads_signals
from tapwise.cli.show import present
from tapwise.cli.terminal import note

if TYPE_CHECKING:
    from tapwise.io.pairs import Pair
    from tapwise.io.source import Reading


@reads_signals
def identify(
    files: Files,
    input: Input = None,
    target: Target = None,
    test: Annotated[
        list[Path] | None, option(value="FILE", help="Score on this record. For two files, give --test twice.")
    ] = None,
    save: Save = None,
    plot: Plot = None,
    as_json: Json = False,
    effort: Annotated[float, option(value="X", help="Scales the search, from 0.01 to 100; 1 by default.")] = 1.0,
    causal: Annotated[bool, option("--causal", help="Never use input that comes after the target.")] = False,
    family: Annotated[
        Literal["fir", "state-space"] | None, option(value="NAME", help="fir, or state-space for poles and feedback.")
    ] = None,
    order: Annotated[int | None, option(value="N", help="States of a state-space model.")] = None,
    curves: Annotated[int | None, option(value="N", help="Curves in its loop; 0 is the linear model.")] = None,
    delay: Annotated[int | None, option(value="N", help="Samples by which the target follows the input.")] = None,
    lookahead: Annotated[int | None, option(value="N", help="Samples before that delay to use too.")] = None,
    taps: Annotated[str | None, option(value="N,N", help="Filter lengths before and after the curve.")] = None,
    branches: Annotated[int | None, option(value="N", help="Chains to sum; 0 is the linear model.")] = None,
    intervals: Annotated[int | None, option(value="N", help="Cubic pieces in each curve.")] = None,
    regularisation: Annotated[
        float | None, option(value="X", help="The pull to small taps and smooth curves; 1 is mild.")
    ] = None,
    conjugate: Annotated[bool | None, option(help="Filter the conjugate too, for I/Q imbalance.")] = None,
    *,
    reading: "Reading",
) -> None:
    """Find a model of a recorded system, and score it.

    The score is from data that was not fitted, and stands beside the best linear model's.
    Each option from --family on is chosen by validation unless you give it.
    """
    if test and len(files) > 2:
        raise ValueError("give --test before each test file: --test INPUT --test TARGET")
    check_outputs([*files, *(test or [])], save, plot=plot)

    from tapwise.cli.models import provenance
    from tapwise.cli.settings import parse_value
    from tapwise.identification import job
    from tapwise.io.pairs import open_pair

    pair = open_pair(files, input, target, reading=reading)
    other = _open_test(test, pair, input, target) if test else None
    records, test_record = pair.records(), _with_gaps_marked(other) if other else None
    note(pair.notes + (other.notes if other else []))
    found = job.identify(
        records=records,
        test=test_record,
        rate=pair.rate,
        family=family,
        order=order,
        curves=curves,
        delay=delay,
        lookahead=lookahead,
        taps=None if taps is None else parse_value(taps),
        branches=branches,
        intervals=intervals,
        regularisation=regularisation,
        conjugate=conjugate,
        causal=causal,
        effort=effort,
    )
    found.model.about |= provenance(pair)
    with Delivery() as delivery:
        delivery.save(found.model, save)
        present(found.model, plot, as_json, delivery)


def _with_gaps_marked(pair: "Pair") -> tuple[Any, Any]:
    """One record, with NaN at each gap in time, which is where `identify` cuts it."""
    import numpy as np

    x, d = (np.insert(signal, pair.starts, np.nan, axis=0) for signal in pair.read())
    return x, d


def _open_test(files: list[Path], like: "Pair", input: str | None, target: str | None) -> "Pair":
    """Signals named as in the first record keep their roles, in whatever order they come."""
    from tapwise.cli.models import if_held
    from tapwise.io.formats import open_source
    from tapwise.io.pairs import Pair, open_pair
    from tapwise.io.source import rates_differ

    reading, names = like.input.source.reading, (like.input.names, like.target.names)
    is_one_file = len(files) == 1 and like.input.source is like.target.source
    same = is_one_file and if_held(open_source(files[0], reading), names[0] + names[1])
    pair = open_pair(files, *(names if same else (input, target)), reading=reading)
    if not (like.rate and rates_differ(pair.rate, like.rate)):
        return pair
    if not (reading.resample and pair.input.rate and pair.target.rate):
        raise ValueError(
            f"rates differ: the record is at {like.rate:.10g} Hz, the test at {pair.rate:.10g} Hz; "
            "--resample brings the test to the record's rate"
        )
    return Pair(pair.input.at_rate(like.rate), pair.target.at_rate(like.rate))
