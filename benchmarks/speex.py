"""SpeexDSP's echo canceller through ctypes, as a peer for the benchmarks (Debian: libspeexdsp1)."""

import ctypes
import ctypes.util
import time

import numpy as np

FRAME = 256  # both at 16 kHz, and as long in time at other rates
TAIL = 4096
SET_SAMPLING_RATE = 24


def cancel(reference: np.ndarray, microphone: np.ndarray, rate: int) -> tuple[np.ndarray, float]:
    """Return the cleaned microphone signal, and the CPU seconds that the calls took.

    Signals lie within +-1. They are rounded to 16 bits, which is all that SpeexDSP takes.
    """
    name = ctypes.util.find_library("speexdsp")
    if name is None:
        raise SystemExit("SpeexDSP is not installed (Debian: apt install libspeexdsp1)")
    library = ctypes.CDLL(name)
    library.speex_echo_state_init.restype = ctypes.c_void_p
    frame = FRAME * rate // 16000
    state = ctypes.c_void_p(library.speex_echo_state_init(frame, TAIL * rate // 16000))
    library.speex_echo_ctl(state, SET_SAMPLING_RATE, ctypes.byref(ctypes.c_int(rate)))

    played, heard = _frames(reference, frame), _frames(microphone, frame)
    cleaned = np.empty_like(heard)
    # Pointers are made beforehand, so that the peer is not charged for them.
    calls = [
        [ctypes.c_void_p(each.ctypes.data) for each in frames] for frames in zip(heard, played, cleaned, strict=True)
    ]
    start = time.process_time()
    for pointers in calls:
        library.speex_echo_cancellation(state, *pointers)
    seconds = time.process_time() - start
    library.speex_echo_state_destroy(state)
    return cleaned.ravel()[: len(microphone)] / 32768, seconds


def _frames(signal: np.ndarray, frame: int) -> np.ndarray:
    padded = np.pad(signal, (0, -len(signal) % frame))
    return np.clip(np.round(padded * 32768), -32768, 32767).astype(np.int16).reshape(-1, frame)
