"""Sound files and raw samples, through libsndfile. Full scale is 1."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache, partial
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from tapwise.io.blocks import BLOCK, Spool, Stored, chained
from tapwise.io.columns import Column, Contents, double
from tapwise.io.formats.packing import parsing
from tapwise.io.reading import Reading

UNBOUNDED = ("FLOAT", "DOUBLE")
PCM = {"u8": "PCM_U8", "s8": "PCM_S8", "s16": "PCM_16", "s24": "PCM_24", "s32": "PCM_32"}
RAW_TYPES = PCM | {"f32": "FLOAT", "f64": "DOUBLE"}
BITS = {subtype: int(name[1:]) for name, subtype in RAW_TYPES.items()} | {"ULAW": 8, "ALAW": 8}
RAW_NAME = re.compile(r"(?:(c)|r)?([fsu]\d+)_?(le|be)?")
LARGEST = 2**32 - 2**16  # WAV and AIFF count their bytes in 32 bits.


def raw_type(name: str) -> tuple[str, bool, str] | None:
    """The sample format, whether it is I/Q and the byte order, from a name like cf32, sc16, ci16_le or s24be."""
    found = RAW_NAME.fullmatch(re.sub(r"^([fs])c", r"c\1", name.lower().replace("cfile", "cf32").replace("i", "s")))
    if not found or found[2] not in RAW_TYPES:
        return None
    return RAW_TYPES[found[2]], bool(found[1]), "BIG" if found[3] == "be" else "LITTLE"


def read_audio(path: Path, reading: Reading, **layout: Any) -> Contents:
    """`layout` tells soundfile what a raw file's header would have."""
    import soundfile

    class Sequential(soundfile.SoundFile):
        """After each read soundfile seeks to where it is, and MP3's decoder forgets the frames before."""

        def seekable(self) -> bool:
            return False

    @lru_cache(1)  # Each channel asks for the same block.
    def read(start: int, stop: int) -> np.ndarray:
        with parsing(path), soundfile.SoundFile(path, **layout) as sound:
            sound.seek(start)
            block = sound.read(stop - start, always_2d=True)
            if len(block) < stop - start:
                raise ValueError(f"it ends after {start + len(block):,} of its {sound.frames:,} samples")
            return block

    with Sequential(path, **layout) as sound:
        frames = Stored(sound.frames, read)
        if sound.subtype not in BITS:  # A lossy codec cannot seek exactly, and may only estimate its length.
            spool, blocks = Spool(), (sound.read(BLOCK, "float32", always_2d=True) for _ in count())
            frames = chained([spool.keep(block) for block in takewhile(len, blocks)])
        settings = {} if layout else {"rate": float(sound.samplerate)}
        return Contents(channels_of(frames, sound.channels, path.stem), settings, subtype=sound.subtype)


def channels_of(frames: Stored, channels: int, group: str) -> list[Column]:
    def read(at: int, start: int, stop: int) -> np.ndarray:
        return double(frames[start:stop][:, at])

    return [Column(f"channel {at + 1}", Stored(len(frames), partial(read, at)), group=group) for at in range(channels)]


def read_raw(path: Path, reading: Reading) -> Contents:
    name = reading.raw or path.suffix[1:]
    if not (kind := raw_type(name)):
        raise ValueError(
            f"{reading.option('raw')} must be one of {', '.join(RAW_TYPES)}, after c for I/Q and before be for "
            f"big-endian, not {name!r}"
        )
    subtype, is_iq, endian = kind
    channels = reading.channels * (1 + is_iq)
    if path.stat().st_size % (size := channels * BITS[subtype] // 8):
        raise ValueError(f"it is not {name}: its size is not a whole number of samples of {size} bytes")
    contents = read_audio(path, reading, format="RAW", subtype=subtype, endian=endian, channels=channels, samplerate=1)
    return replace(contents, is_iq=is_iq)


def choose_subtype(container: str, kept: str) -> str:
    """The source's sample format if the container has it and it is not a lossy codec."""
    import soundfile

    if kept in BITS and soundfile.check_format(container, kept):
        return kept
    return "PCM_24" if container == "FLAC" else "FLOAT"


def fitting_container(container: str, values: int, subtype: str) -> str:
    """The container, or its kin that holds so many values."""
    if values * BITS[subtype] // 8 <= LARGEST or container == "FLAC":
        return container
    if container == "AIFF":
        raise ValueError("AIFF holds at most 4 GiB, and the result is larger: write a .wav or .flac file")
    return "RF64"


def write_audio(
    path: Path, blocks: Iterable[np.ndarray], shape: tuple[int, int], rate: int, container: str, subtype: str
) -> None:
    import soundfile

    container = fitting_container(container, shape[0] * shape[1], subtype)
    try:
        with soundfile.SoundFile(path, "w", rate, shape[1], subtype, format=container) as sound:
            for block in blocks:
                sound.write(_rounded(block, BITS[subtype]) if subtype.startswith("PCM") else block)
    except soundfile.LibsndfileError as error:
        raise ValueError(
            f"cannot write {shape[1]} channels at {rate} Hz as {container}: {error.error_string}"
        ) from error


def _rounded(block: np.ndarray, bits: int) -> np.ndarray:
    """The nearest steps, in the top bits of 32. Given floats, libsndfile would round down."""
    scale = 2.0 ** (bits - 1)
    return np.rint(block * scale).clip(-scale, scale - 1).astype(np.int32) << (32 - bits)
