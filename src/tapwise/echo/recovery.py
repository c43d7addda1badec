"""The canceller's rare work, which is done in NumPy between calls of its kernel."""

import numpy as np

from tapwise.echo import TINY
from tapwise.echo.canceller import Canceller
from tapwise.echo.playback import SINC
from tapwise.echo.rooms import SLOW
from tapwise.engine.arrays import Array

FAIR, SURE = 0.25, 0.03  # shares left by a match that needs a second look to agree, and by one that does not


def look_for_kept_room(canceller: Canceller) -> None:
    """If weights that used to work fit again at another delay, go back to them and redo the block."""
    now = canceller.status[0]
    delay, share = _best_match(canceller)
    agreed = now["candidate"] >= 0 and abs(delay - now["candidate"]) < canceller.block / 256
    now["candidate"] = delay if share < FAIR else -1
    if share < (FAIR if agreed else SURE):
        canceller.rooms._restore()
        canceller.playback.delay[0], canceller.playback.offsets[:] = delay, canceller.kept_offsets
        canceller.clock.belief["delay_variance"] += 0.1
        canceller.search._forget()
        canceller.mixer.memory[0], canceller.mixer.chosen[0] = 0, SLOW
        canceller.progress["filled"] = canceller.block
        now["moved"], now["repeating"], now["replay"], now["candidate"] = True, True, 0, -1


def _best_match(canceller: Canceller) -> tuple[float, float]:
    """The delay at which the kept room best explains the newest block, and the share that it leaves."""
    playback, reach, length = canceller.playback, canceller.reach, canceller.block

    def emphasised(samples: Array) -> Array:
        return samples[1:] - playback.emphasis * samples[:-1]

    heard = emphasised(canceller.microphone._stretch(0, canceller.wait, length + 1))
    taps = canceller._taps(canceller.rooms.kept_weights)
    needed = reach + length + taps.shape[1]
    size = -(-needed // 4096) * 4096
    spectrum = np.zeros(size // 2 + 1, complex)
    for channel, offset in enumerate(canceller.kept_offsets):
        raw = playback.tape._stretch(channel, SINC + offset, needed)
        played = emphasised(playback.speakers._bend(channel, raw))
        spectrum += np.fft.rfft(played, size) * np.fft.rfft(taps[channel], size)
    valid = slice(taps.shape[1] - 1, needed - 1)
    total = np.append(0, np.cumsum(np.fft.irfft(spectrum)[valid] ** 2))
    cross = np.fft.irfft(spectrum * np.fft.rfft(heard, size).conj())[valid][: reach + 1]
    left = (heard @ heard + total[length:] - total[:-length] - 2 * cross)[::-1]

    best = int(left.argmin())
    shift, least = 0.0, left[best]
    if 0 < best < reach:  # the lowest point of a parabola
        before, _, after = left[best - 1 : best + 2]
        shift = 0.5 * (before - after) / (before - 2 * least + after + TINY)
        least -= 0.25 * (before - after) * shift
    return best + shift, least / (heard @ heard + TINY)


def make_room(canceller: Canceller) -> None:
    """Drift has used up the delay. Start each room's taps sooner instead, which costs only the first few."""
    playback, rooms = canceller.playback, canceller.rooms
    shift = min(canceller.block // 64 + int(-playback.delay[0]), canceller.block)
    spare = np.minimum(playback.offsets, shift)
    for weights in (*(room.weights for room in rooms.pair), rooms.kept_weights):
        taps = canceller._taps(weights)
        sooner = [np.append(row[cut:], np.zeros(cut)) for row, cut in zip(taps, shift - spare, strict=True)]
        canceller._set_taps(weights, np.array(sooner))
    playback.offsets[:] -= spare
    canceller.kept_offsets[:] = np.maximum(canceller.kept_offsets - spare, 0)
    playback.delay[0] = max(playback.delay[0] + shift, 0)
    canceller.status["moved"] = True
