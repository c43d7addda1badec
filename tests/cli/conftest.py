import json
from typing import NamedTuple

import pytest

from tapwise.cli import run


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def fault(self):
        """The one line of a command that failed. Notes may come before it."""
        *notes, last = self.err.splitlines()
        assert self.status != 0 and not self.out
        assert last.startswith("error: ") and all(line.startswith("note: ") for line in notes)
        return last


@pytest.fixture
def tapwise(tmp_path, monkeypatch, capsys):
    """Runs a command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def command(line, *more):
        return Outcome(run([*line.split(), *map(str, more)]), *capsys.readouterr())

    return command
