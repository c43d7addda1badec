"""Sound files, through libsndfile. Full scale is 1."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tapwise.io.source import BLOCK, Column, Source

UNBOUNDED = ("FLOAT", "DOUBLE")


@contextmanager
def open_sound(path: Path) -> Iterator[Any]:
    import soundfile

    try:
        with soundfile.SoundFile(path) as sound:
            yield sound
    except soundfile.LibsndfileError as error:
        raise ValueError(f"cannot read {path} as audio: {error.error_string}") from error


class Audio(Source):
    def __init__(self, path: Path) -> None:
        with open_sound(path) as sound:
            self.subtype: str = sound.subtype
            columns = {
                at: Column(f"channel {at + 1}", np.empty(0), sound.frames, group=path.stem)
                for at in range(sound.channels if sound.frames else 0)
            }
            super().__init__(path, columns, {"rate": float(sound.samplerate)})

    def chunks(self, positions: Sequence[int]) -> Iterator[np.ndarray]:
        with open_sound(self.path) as sound:
            while len(block := sound.read(BLOCK, always_2d=True)):
                yield block[:, positions]


def choose_subtype(container: str, source: Source) -> str:
    """The source's sample format if the container has it and it is not a lossy codec."""
    import soundfile

    kept = source.subtype if isinstance(source, Audio) else ""
    if kept.startswith(("PCM", "ULAW", "ALAW", *UNBOUNDED)) and soundfile.check_format(container, kept):
        return kept
    return "PCM_24" if container == "FLAC" else "FLOAT"


def write_audio(
    path: Path, blocks: Iterable[np.ndarray], shape: tuple[int, int], rate: int, container: str, subtype: str
) -> None:
    import soundfile

    width = {"PCM_16": 2, "PCM_24": 3, "DOUBLE": 8}.get(subtype, 4)
    if container == "WAV" and shape[0] * shape[1] * width > 2**32 - 2**16:
        container = "RF64"  # WAV counts its bytes in 32 bits.
    try:
        with soundfile.SoundFile(path, "w", rate, shape[1], subtype, format=container) as sound:
            for block in blocks:
                sound.write(block)
    except soundfile.LibsndfileError as error:
        raise ValueError(
            f"cannot write {shape[1]} channels at {rate} Hz as {container}: {error.error_string}"
        ) from error
