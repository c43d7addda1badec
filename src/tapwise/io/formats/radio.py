"""SigMF recordings, through the format's own library. Integers have a full scale of 1."""

import tarfile
from functools import lru_cache
from pathlib import Path

import numpy as np
import sigmf

from tapwise.io.blocks import Stored
from tapwise.io.columns import Contents
from tapwise.io.formats.audio import channels_of
from tapwise.io.formats.packing import parsing
from tapwise.io.reading import Reading


def read_sigmf(path: Path, reading: Reading) -> Contents:
    if path.suffix.lower() == ".sigmf":
        with tarfile.open(path) as archive:  # Of several, the library would mix one's samples with another's type.
            if len(names := [Path(name).stem for name in archive.getnames() if name.endswith(".sigmf-meta")]) > 1:
                raise ValueError(f"it holds {len(names)} recordings ({', '.join(names[:8])}): unpack it, and give one")
    recording = sigmf.fromfile(path, skip_checksum=True)
    if recording.data_file is None and recording.data_buffer is None:
        raise ValueError("its samples, the .sigmf-data file, are not beside it")
    captures, length = recording.get_captures(), len(recording)
    if any(capture.get("core:header_bytes") for capture in captures[1:]):
        raise ValueError("it has headers between its samples")

    @lru_cache(1)  # Each channel asks for the same block.
    def read(start: int, stop: int) -> np.ndarray:
        with parsing(path):  # Mapped anew, so that no pages stay.
            return np.array(sigmf.fromfile(path, skip_checksum=True)[start:stop]).reshape(stop - start, -1)

    first = recording.get_global_field("core:offset", 0)
    cuts = sorted({capture["core:sample_start"] - first for capture in captures})
    cuts = [cut for cut in cuts if 0 < cut < length]
    return Contents(
        channels_of(Stored(length, read), recording.get_global_field("core:num_channels", 1), path.stem),
        {"rate": float(recording.get_global_field("core:sample_rate", 0))},
        [f"its {len(cuts) + 1} captures are separate records"] * bool(cuts),
        cuts=cuts,
    )
