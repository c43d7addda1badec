"""The command that finds a model of a recorded system."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tapwise.cli.delivery import Delivery
from tapwise.cli.options import Input, Json, Plot, Save, Target, check_outputs, option, reads_signals
from tapwise.cli.show import present
from tapwise.cli.terminal import note

if TYPE_CHECKING:
    from tapwise.io.source import Reading


@reads_signals
def identify(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE", help="Files that each hold input and target, or one for each, in that order."),
    ],
    input: Input = None,
    target: Target = None,
    test: Annotated[
        list[Path] | None, option(value="FILE", help="Score on this record. For two files, give --test twice.")
    ] = None,
    test_input: Annotated[
        list[str] | None,
        option(value="NAME", help="The test's input, if it has another name; it may be in the same file."),
    ] = None,
    test_target: Annotated[list[str] | None, option(value="NAME", help="The test's target, likewise.")] = None,
    save: Save = None,
    plot: Plot = None,
    as_json: Json = False,
    effort: Annotated[float, option(value="X", help="Scales the search, from 0.01 to 100; 1 by default.")] = 1.0,
    causal: Annotated[bool, option("--causal", help="Never use input that comes after the target.")] = False,
    average: Annotated[bool, option(help="Allow an average of several models.")] = True,
    outliers: Annotated[bool, option(help="Leave out samples that no model explains.")] = True,
    closed_loop: Annotated[bool | None, option(help="Whether a controller made the input; tested by default.")] = None,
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

    The score is from input that the model has not seen, and stands beside the best linear model's.
    Each option from --family on is chosen by validation unless you give it.
    """
    check_outputs([*files, *(test or [])], save=save, plot=plot)

    from tapwise.cli.models import provenance
    from tapwise.cli.records import open_like, open_records, with_gaps_marked
    from tapwise.cli.settings import parse_value
    from tapwise.identification import job

    try:
        pairs = open_records(files, input, target, reading)
    except ValueError as error:
        if test and len(files) > 2:
            raise ValueError(f"{error}. Give --test before each test file: --test INPUT --test TARGET") from error
        raise
    pair, tests = pairs[0], []
    if renamed := bool(test_input or test_target):
        test = test or (files if len(pairs) < len(files) else files[:1])  # the first record's files
    if test:
        tests = [open_like(pair, test, test_input or input, test_target or target, "the test", renamed)]
    records = [record for each in pairs for record in each.records()]
    test_record = with_gaps_marked(tests[0]) if tests else None
    note(text for each in pairs + tests for text in each.notes)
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
        average=average,
        outliers=outliers,
        closed_loop=closed_loop,
        effort=effort,
    )
    found.model.labels |= provenance(pair)
    with Delivery() as delivery:
        delivery.save(found.model, save)
        present(found.model, plot, as_json, delivery)
