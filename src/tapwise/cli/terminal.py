"""What commands say while they work. It all goes to standard error, which leaves results free to be piped."""

import logging
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


def say(message: str) -> None:
    from tapwise.report.text import printable

    print(printable(message), file=sys.stderr)


def note(notes: Iterable[str]) -> None:
    for text in dict.fromkeys(notes):
        say(f"note: {text}")


class _CompileNotice(logging.Handler):
    said = False

    def emit(self, record: logging.LogRecord) -> None:
        if not self.said:
            note(["compiling for this machine, which is needed only once for each kind of model"])
        self.said = True


@contextmanager
def plain_messages() -> Iterator[None]:
    """Explain the wait for the compiler, and show each warning as a note, without its source line."""
    compiler, notice = logging.getLogger("tapwise.compiler"), _CompileNotice()
    compiler.setLevel(logging.INFO)
    compiler.addHandler(notice)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *place, **output: note([str(message)])
            yield
    finally:
        compiler.removeHandler(notice)
