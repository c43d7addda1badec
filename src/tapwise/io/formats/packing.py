"""Compressed files, the limit on what they unpack to, and damaged files."""

import bz2
import gzip
import lzma
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

FREE = 1 << 28  # Bytes that any file may unpack to.
RATIO = 100  # Measured signals pack to a tenth at best.


class Refusal(ValueError):
    """A fault that already names its file and cause."""


def limit_of(path: Path) -> int:
    return max(FREE, RATIO * path.stat().st_size)


def check_unpacked(path: Path, size: int) -> None:
    if size > limit_of(path):
        raise Refusal(
            f"{path} unpacks to more than {FREE >> 20} MB and {RATIO} times its size, which is the limit: "
            "save it without compression"
        )


class Allowance:
    """Counts the bytes that the parts of a file will take, as each is first read."""

    def __init__(self, path: Path) -> None:
        self.path, self.spent = path, 0

    def spend(self, size: int) -> None:
        check_unpacked(self.path, self.spent + size)
        self.spent += size


@contextmanager
def parsing(path: object) -> Iterator[None]:
    """On damaged files, parsers raise a dozen kinds of error, and name no file."""
    try:
        yield
    except (Refusal, MemoryError):
        raise
    except Exception as error:
        raise Refusal(f"cannot read {path}: {getattr(error, 'error_string', error)}") from error


def _open_only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise Refusal(f"{path} holds {len(names)} files: unpack it, and give the one with the signals")
        return archive.open(names[0])


OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _open_only_member}


def open_unpacked(path: Path) -> IO[bytes]:
    opener = OPENERS.get(path.suffix.lower())
    return opener(path) if opener else path.open("rb")


def check_stream(path: Path) -> None:
    """Refuse a compressed stream that is too large, before any work is done on it."""
    with open_unpacked(path) as file:
        while path.suffix.lower() in OPENERS and file.read(1 << 22):
            check_unpacked(path, file.tell())
