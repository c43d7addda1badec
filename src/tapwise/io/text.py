"""A file's text, in pieces of whole lines."""

import io
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TextIO

from tapwise.io.packing import Refusal, open_unpacked

CHUNK = 1 << 21  # Characters parsed at a time.
LONGEST_LINE = 1 << 24
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
# A quoted cell of several lines, such as a heading, unless a later line looks like a row: then the quote is a stray.
WRAPPED = re.compile(r'"(?<![^,;\t\n]")[^"\n]*(?:\n(?![^"\n]*(?:\d[,;\t]|[,;\t] ?[-+.\d]))[^"\n]*){1,8}"')

Opener = Callable[[], TextIO]


def as_text(path: Path, encoding: str | None) -> Opener | None:
    """What opens the file as text, or None if it is binary. A few names cannot tell one code page from another."""
    import chardet

    with open_unpacked(path) as file:
        encoding = encoding or chardet.detect(file.read(1 << 16), include_encodings=ENCODINGS)["encoding"]
    return (lambda: io.TextIOWrapper(open_unpacked(path), encoding, "replace")) if encoding else None


def pieces(path: Path, opener: Opener) -> Iterator[str]:
    """Whole lines, about CHUNK characters at a time, each ended by a line feed."""
    with opener() as file:
        while text := file.read(CHUNK):
            rest = file.readline(LONGEST_LINE)
            if len(rest) == LONGEST_LINE:
                raise Refusal(f"{path} has a line of over {LONGEST_LINE >> 20} MB: a table needs a sample in each row")
            text += rest
            if '"' in text:
                for _ in range(8):
                    text += file.readline(LONGEST_LINE) if text.count('"') % 2 else ""
                text = WRAPPED.sub(lambda cell: cell[0].replace("\n", " "), text)
            yield text if text.endswith("\n") else text + "\n"
