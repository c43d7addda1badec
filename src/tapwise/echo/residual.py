"""What the canceller left in each band: background noise N, residual echo R, and perhaps a near-end talker.

    N = the least smoothed power of the last two or three seconds
    R = (leak + MOVING * the shadow room's lead) * the echo estimate's power
        + MISALIGNED * what the Kalman filter expects to leave + RESEMBLING * what `resemblance` finds

Power well above both is evidence of a talker. While there is one, each band gets a mild Wiener gain. While
there is none, the bands that hold echo are taken down to the background, and the leak is learned.
"""

import math
from typing import NamedTuple

import numpy as np

from tapwise.echo import TINY
from tapwise.echo.bands import BANDS, SPEECH_BANDS
from tapwise.echo.resemblance import Resemblance, resemblance
from tapwise.engine.arrays import Array, State, aligned_rows, aligned_zeros, fields_of, record
from tapwise.engine.compiler import part
from tapwise.engine.vectors import add, add_scaled, dot, fill, row, span, total

SMOOTHED, NOISE, NEXT_NOISE, ECHO, LEAK, RESIDUAL, ABOVE_NOISE = range(7)  # the rows of `powers`

SMOOTHING = 0.3
NOISE_BLOCKS = 96  # the minimum is over one to two spans of this length
NOISE_MARGIN = 3.5  # the noise's mean, relative to its minimum
ECHO_DECAY = 0.24
MOVING = 0.36
MOVING_MEMORY = 0.94
MISALIGNED = 0.3
RESEMBLING = 0.5
TONE = 0.3  # of the error in a tone's bands
TONE_SPILL = 0.01  # and in every band, for the clicks at its ends

FIRST_LEAK = 0.06
LEAK_RANGE = (1e-4, 8.0)
LEAK_UP = 0.33  # steps of exponentiated gradient descent on the Itakura-Saito divergence
LEAK_DOWN = 0.5
LEAK_OUTLIER = 1.2
LEAK_NOISE = 0.4

# The talker's score: above 1 there is one.
OVER_RESIDUAL = 90.0  # a band is evidence as far as it exceeds these multiples of R and N
OVER_NOISE = 24.0
SPILL = 0.0015  # the share of all bands' R that may turn up in any one
EVIDENCE_WEIGHT = 17.0
RESEMBLANCE_WEIGHT = 8.0  # evidence against
SCORE_FALL = 0.04
HIGHEST_SCORE = 2.0  # with the fall, this holds a talker for 0.4 s
SPEECH_BLOCKS = 4  # a talker is reported after this many blocks of evidence that keeps up its level
KNOCK_DECAY = 0.78  # a power that falls faster than this is dying away
SETBACK = 0.3  # what such a block takes from the count

MILD = 0.56  # how far R is overstated in the gain, with a talker and without
FIRM = 25.0


@part
class Residual(NamedTuple):
    powers: Array
    gains: Array
    resemblance: Resemblance
    status: Array
    pace: float  # the length of a block, relative to the usual one

    def find_gains(self, bands: tuple[Array, Array, Array], harmonics: Array, lead: float, learning: bool) -> None:
        """From the band powers of the canceller's error, estimate and misalignment, and the error's harmonics."""
        now, powers, (error, echo, misalignment) = self.status[0], self.powers, bands
        if learning:
            self.follow_background(error)
        if not now.frames:  # nothing has been learned from
            fill(self.gains, 1)
            return
        for band in range(BANDS):
            powers[ABOVE_NOISE, band] = max(error[band] - NOISE_MARGIN * powers[NOISE, band], 0.0)
        self.resemblance.add_error(row(powers, ABOVE_NOISE), harmonics)
        kept = ECHO_DECAY**self.pace
        now.moving = max(MOVING_MEMORY**self.pace * now.moving, MOVING * lead, TINY)
        for band in range(BANDS):
            powers[ECHO, band] = echo[band] + kept * powers[ECHO, band] + TINY
            leaked = (powers[LEAK, band] + now.moving) * powers[ECHO, band] + MISALIGNED * misalignment[band]
            powers[RESIDUAL, band] = leaked + RESEMBLING * self.resemblance.likely_echo(band)
        self.expect_tone(error)
        talker = self.weigh_talker(error)
        for band in range(BANDS):
            wanted = talker**2 * error[band] + powers[NOISE, band] + TINY
            self.gains[band] = wanted / (wanted + (MILD + (1 - talker) ** 2 * FIRM) * powers[RESIDUAL, band])
        if total(error) > 0:  # the leak changes from word to word, so a mask does not hold it
            self.follow_leak(error, talker)

    def expect_tone(self, error: Array) -> None:
        """A ringing tone does not teach the rooms how its echo starts and stops. So all in its bands counts as echo."""
        band = self.resemblance.tone_band()
        if band:
            tone, residual = span(error, band - 1, 3), row(self.powers, RESIDUAL)
            add_scaled(span(residual, band - 1, 3), TONE, tone)
            add(residual, TONE_SPILL * total(tone))

    def follow_background(self, error: Array) -> None:
        """Minimum statistics, in two overlapping spans."""
        now, powers = self.status[0], self.powers
        for band in range(BANDS):
            level = powers[SMOOTHED, band] + SMOOTHING * self.pace * (error[band] + TINY - powers[SMOOTHED, band])
            if not now.frames:
                level = powers[NEXT_NOISE, band] = error[band]
            if now.frames % round(NOISE_BLOCKS / self.pace) == 0:
                powers[NOISE, band], powers[NEXT_NOISE, band] = powers[NEXT_NOISE, band], level
            powers[SMOOTHED, band] = level
            for index in (NOISE, NEXT_NOISE):
                powers[index, band] = min(powers[index, band], level)
        now.frames += 1

    def weigh_talker(self, error: Array) -> float:
        """Bring the score up to date, and return it as a weight from 0 to 1."""
        now, powers, evidence = self.status[0], self.powers, 0.0
        spill = SPILL * dot(row(powers, RESIDUAL), self.resemblance.speech)
        for band in range(SPEECH_BANDS[0], SPEECH_BANDS[1]):
            expected = OVER_RESIDUAL * (powers[RESIDUAL, band] + spill) + OVER_NOISE * powers[NOISE, band]
            if error[band] > expected:
                evidence += math.log(error[band] / expected) / (SPEECH_BANDS[1] - SPEECH_BANDS[0])
        step = EVIDENCE_WEIGHT * evidence - RESEMBLANCE_WEIGHT * self.resemblance.status[0].probability - SCORE_FALL
        now.score = min(max(now.score + self.pace * step, 0.0), HIGHEST_SCORE)
        self.time_speech(dot(error, self.resemblance.speech), step > 1)
        return now.score**4 / (1 + now.score**4)

    def time_speech(self, level: float, evident: bool) -> None:
        """A knock dies away from its first moment. Speech is sound that keeps up its level for a while."""
        now = self.status[0]
        fading = KNOCK_DECAY**self.pace * now.peak
        now.peak = max(level, fading, TINY)
        if now.score <= 1:
            now.speech_blocks = 0.0
        elif now.speech_blocks < SPEECH_BLOCKS:
            step = 1.0 if evident and level > fading else -SETBACK
            now.speech_blocks = max(now.speech_blocks + self.pace * step, 0.0)

    def follow_leak(self, error: Array, talker: float) -> None:
        """Raise the leak where the error exceeds its expectation, unless there is a talker; else lower it."""
        powers = self.powers
        for band in range(BANDS):
            expected = powers[RESIDUAL, band] + LEAK_NOISE * powers[NOISE, band]
            excess = min(error[band] / expected - 1, LEAK_OUTLIER)
            step = excess * self.pace * (LEAK_UP * (1 - talker) if excess > 0 else LEAK_DOWN)
            leak = powers[LEAK, band] * (1 + step * powers[LEAK, band] * powers[ECHO, band] / expected)
            powers[LEAK, band] = min(max(leak, LEAK_RANGE[0]), LEAK_RANGE[1])

    def hears_speech(self) -> bool:
        return bool(self.status[0]["speech_blocks"] >= SPEECH_BLOCKS)

    def _rest(self) -> None:
        self.powers[ECHO] = self.resemblance.references.ring[:] = self.resemblance.reverberant[:] = 0
        self.status["score"] = self.status["speech_blocks"] = self.status["peak"] = 0

    def _state(self) -> State:
        return {"powers": self.powers, "resemblance": self.resemblance._state(), **fields_of(self.status)}


def residual(lags: int, pace: float) -> Residual:
    powers, speech = aligned_rows(7, BANDS), aligned_zeros(BANDS, float)
    powers[LEAK], speech[slice(*SPEECH_BANDS)] = FIRST_LEAK, 1
    status = record(frames=int, moving=float, score=float, speech_blocks=float, peak=float)
    return Residual(powers, np.ones(BANDS), resemblance(lags, speech, pace), status, pace)
