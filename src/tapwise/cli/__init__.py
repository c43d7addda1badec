"""The command line. Each command imports the library inside its function, so that --help needs none of it."""

import gc
import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, NoReturn

import typer

import tapwise
from tapwise.cli import adapt, apply, cancel, compare, export, identify, predistort, reproduce, show
from tapwise.cli.terminal import plain_messages, say

INTERRUPTED = 128 + signal.SIGINT

app = typer.Typer(add_completion=False, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]})


def _add(command: Callable[..., None], *examples: str) -> None:
    lines = "".join(f"\n  tapwise {command.__name__} {example}" for example in examples)
    app.command(epilog=f"\b\nFor example:{lines}", short_help=str(command.__doc__).splitlines()[0])(command)


_add(identify.identify, "amplifier.csv --save amplifier.json --plot fit.png", "in.wav out.wav --json")
_add(compare.compare, "amplifier.json new.csv --plot check.png")
_add(apply.apply, "amplifier.json new.csv -o predicted.csv")
_add(show.show, "amplifier.json --plot fit.png", "log.csv --time millis")
_add(export.export, "amplifier.json -o amp.c --self-test", "amplifier.json -o plant.mat --at 0.5")
_add(adapt.adapt, "in.wav out.wav -o result.wav --filter NLMS --taps 256 --set step=0.2", "--list")
_add(cancel.cancel, "far.wav mic.wav -o clean.wav", "leads.csv --reference 7,8,9 --signal 2 -o clean.csv")
_add(predistort.predistort, "sent.csv received.csv --save dpd.json --plot dpd.png", "a.wav a_out.wav b.wav b_out.wav")
_add(reproduce.reproduce, "log-filter -o figures --effort 0.1")


@app.callback(invoke_without_command=True, epilog="Begin with: tapwise identify RECORDING --plot fit.png")
def _tapwise(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Learn nonlinear systems from signals, live or from a recording."""
    if version or not context.invoked_subcommand:
        print(f"tapwise {tapwise.__version__}" if version else context.get_help())
        raise typer.Exit


def run(arguments: Sequence[str] | None = None) -> int:
    """Carry out a command and return its exit status. A fault is one line on standard error."""
    try:
        with plain_messages():
            status = typer.main.get_command(app).main(arguments, "tapwise", standalone_mode=False) or 0
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        say(f"error: {error.format_message()} (see {context.command_path if context else 'tapwise'} --help)")
        return 2
    except (ValueError, ArithmeticError, OSError, MemoryError) as error:  # divergence is arithmetic
        say(f"error: {_cause(error)}")
        return 1
    if status == INTERRUPTED:
        say("interrupted")
    return status


def _cause(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return f"out of memory: {str(error) or 'try fewer taps or a shorter record'}"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


def main() -> NoReturn:
    # Unwinding, unlike the default, removes unfinished files.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]  # for a signal named in Greek
    # Figures go to files. A notebook names its own backend, and Matplotlib does not load where that is absent.
    os.environ.pop("MPLBACKEND", None)
    # Imports make many objects and no garbage. Searching them, now and at exit, takes a fifth of a small job.
    gc.set_threshold(100_000)
    status = run()
    gc.freeze()
    sys.exit(status)
