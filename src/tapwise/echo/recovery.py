"""The canceller's rare work, which is done in NumPy between calls of its kernel."""

import numpy as np

from tapwise.echo import TINY
from tapwise.echo.canceller import Canceller
from tapwise.echo.playback import SINC
from tapwise.echo.room import taps_of, weights_of
from tapwise.engine.arrays import Array

# The share of a block's energy that a match leaves. A fair one is taken only if the next look finds the same delay.
FAIR, SURE = 0.25, 0.03


def find_backup(canceller: Canceller) -> None:
    """If the backup fits at another delay, go to that delay. Either way the kernel then finishes its block."""
    now = canceller.status[0]
    delay, share = _best_match(canceller)
    agreed = now["candidate"] >= 0 and abs(delay - now["candidate"]) < canceller.block / 256
    now["candidate"] = delay if share < FAIR else -1
    if share < (FAIR if agreed else SURE):
        canceller.playback.delay[0], canceller.playback.offsets[:] = delay, canceller.backup_offsets
        canceller.clock.estimate["delay_variance"] += 0.1
        canceller.search._forget()
        now["found_backup"], now["candidate"] = True, -1
    now["moved"] = now["suspended"] = True
    canceller.progress["filled"] = canceller.block


def _best_match(canceller: Canceller) -> tuple[float, float]:
    """The delay at which the backup best explains the newest block, and the share that it leaves."""
    playback, longest, length = canceller.playback, canceller.longest_delay, canceller.block
    heard = canceller.heard[-length:]
    taps = taps_of(canceller.rooms.backup_weights, len(playback.offsets), canceller.transform)
    needed = longest + length + taps.shape[1]
    size = -(-needed // 4096) * 4096
    spectrum = np.zeros(size // 2 + 1, complex)
    for channel, offset in enumerate(canceller.backup_offsets):
        played = playback.speakers._distort(channel, playback.history._segment(channel, SINC + offset, needed))
        spectrum += np.fft.rfft(played[1:] - playback.emphasis * played[:-1], size) * np.fft.rfft(taps[channel], size)
    valid = slice(taps.shape[1] - 1, needed - 1)
    total = np.append(0, np.cumsum(np.fft.irfft(spectrum)[valid] ** 2))
    cross = np.fft.irfft(spectrum * np.fft.rfft(heard, size).conj())[valid][: longest + 1]
    # For each delay, |heard - echo|^2 = |heard|^2 + |echo|^2 - 2 heard . echo
    left: Array = (heard @ heard + total[length:] - total[:-length] - 2 * cross)[::-1]

    best = int(left.argmin())
    shift, least = 0.0, left[best]
    if 0 < best < longest:  # the lowest point of a parabola
        before, _, after = left[best - 1 : best + 2]
        shift = 0.5 * (before - after) / (before - 2 * least + after + TINY)
        least -= 0.25 * (before - after) * shift
    return best + shift, least / (heard @ heard + TINY)


def shift_taps(canceller: Canceller) -> None:
    """Drift has used up the delay. Start each room's taps sooner instead, which costs only the first few."""
    playback, rooms, transform = canceller.playback, canceller.rooms, canceller.transform
    shift = min(canceller.block // 64 + int(-playback.delay[0]), canceller.block)
    spare = np.minimum(playback.offsets, shift)
    for weights in (rooms.main.weights, rooms.shadow.weights, rooms.backup_weights):
        taps = taps_of(weights, len(spare), transform)
        sooner = [np.append(row[cut:], np.zeros(cut)) for row, cut in zip(taps, shift - spare, strict=True)]
        weights[:] = weights_of(np.array(sooner), transform)
    playback.offsets[:] -= spare
    canceller.backup_offsets[:] = np.maximum(canceller.backup_offsets - spare, 0)
    playback.delay[0] = max(playback.delay[0] + shift, 0)
    canceller.status["moved"] = True
