"""Replace a file completely or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that becomes `path` when the block succeeds.

    After any error or Ctrl-C, `path` is as it was and the temporary file is gone.
    A place that cannot be written to raises ValueError before the block runs.
    """
    target = Path(path).resolve()  # Write through a link, as open() would.
    if not target.parent.is_dir():
        raise ValueError(f"cannot write {path}: the folder {Path(path).parent} does not exist")
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot write {path}: it is a folder or a device, not a file")
    temporary = target.with_name(f".tapwise-{os.urandom(6).hex()}{Path(path).suffix}")
    try:
        temporary.touch(exist_ok=False)  # Unlike tempfile's 0600, this follows the umask.
    except OSError as error:
        raise ValueError(f"cannot write {path}: {error.strerror}") from error
    try:
        yield temporary
        with temporary.open("rb+") as file:  # Or a power cut could leave the new name on an empty file.
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
