"""SigMF recordings, through the format's own library. Integers have a full scale of 1."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tapwise.io.arrays import double
from tapwise.io.blocks import BLOCK
from tapwise.io.columns import Column
from tapwise.io.packing import parsing
from tapwise.io.source import Reading, Source


def _open(path: Path) -> Any:
    import sigmf

    return sigmf.fromfile(path, skip_checksum=True)


class Capture(Source):
    def __init__(self, path: Path, reading: Reading) -> None:
        with parsing(path, "SigMF"):
            recording = _open(path)
            if recording.data_file is None and recording.data_buffer is None:
                raise ValueError("its samples, the .sigmf-data file, are not beside it")
            captures, self.length = recording.get_captures(), len(recording)
            if any(capture.get("core:header_bytes") for capture in captures[1:]):
                raise ValueError("it has headers between its samples")
            first = recording.get_global_field("core:offset", 0)
            starts = {capture["core:sample_start"] - first for capture in captures}
            self.cuts = tuple(sorted(start for start in starts if 0 < start < self.length))
            head = double(recording[:1]).reshape(1, -1)
            rate = float(recording.get_global_field("core:sample_rate", 0))
        columns = {at: Column(f"channel {at + 1}", values, self.length, path.stem) for at, values in enumerate(head.T)}
        super().__init__(path, columns, {"rate": rate}, reading)
        if self.cuts:
            self.note(f"its {len(self.cuts) + 1} captures are separate records")

    def chunks(self, positions: Sequence[int]) -> Iterator[np.ndarray]:
        for start in range(0, self.length, 8 * BLOCK):
            with parsing(self.path, "SigMF"):
                block = double(_open(self.path)[start : start + 8 * BLOCK])  # Mapped anew, so that no pages stay.
            yield block.reshape(len(block), -1)[:, positions]
