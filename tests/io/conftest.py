import warnings
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    """Notes are also warnings. These tests look at the notes."""
    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        yield


@pytest.fixture
def saved():
    """Saves a head and columns as a text table. A string stands for a column that repeats it."""

    def save(head, *columns, separator=",", name="a.csv", encoding="utf-8"):
        length = max(len(column) for column in columns if not isinstance(column, str))
        filled = [[column] * length if isinstance(column, str) else column for column in columns]
        rows = (separator.join(map(str, row)) for row in zip(*filled, strict=True))
        Path(name).write_text("\n".join([head] * bool(head) + list(rows)) + "\n", encoding)
        return name

    return save
