"""The residual-echo suppressor: a gain for each band of the cancelled signal, and comfort noise for what it removes.

Frames are two blocks long and a block apart. Their windows overlap by at most 16 ms, which is the added latency.
Only what is to be removed is synthesised, so where every gain is 1 the signal passes exactly.
"""

import math
from typing import NamedTuple

import numpy as np

from tapwise.echo.bands import BANDS, HARMONIC_BINS, Bands, bands
from tapwise.echo.history import History
from tapwise.echo.residual import NOISE, Residual, residual
from tapwise.echo.room import FRAME
from tapwise.engine.arrays import Array, State, aligned_rows, aligned_zeros
from tapwise.engine.compiler import part
from tapwise.engine.fourier import Bins, Fourier, add_power, binwise, fourier
from tapwise.engine.lanes import Stretch, lanewise
from tapwise.engine.registers import Vector
from tapwise.engine.vectors import add_scaled, copy, fill, row, set_product, span

REFERENCE, ECHO, ERROR, MISALIGNMENT = range(4)
LONGEST_OVERLAP = 0.016  # seconds
MINIMUM_BIAS = 2.5  # comfort noise in a band of n bins is 1 + this / sqrt(n) times its minimum
NOISE_FRAMES = 16  # the length of the table from which comfort noise is cut


def overlap_length(rate: float, block: int) -> int:
    return min(block, int(LONGEST_OVERLAP * rate))


@lanewise()
def _windowed(frame: Stretch, samples: Stretch, window: Stretch, offset: Vector) -> None:
    frame.store(window * (samples - offset * samples.sign().magnitudes()))  # muted samples have no offset


@binwise()
def _replace(spectrum: Bins, noise: Bins, removed: Stretch, added: Stretch) -> None:
    spectrum.store(spectrum * removed - noise * added)


@part
class Suppressor(NamedTuple):
    frames: Array  # the last two blocks of the echo's estimate, and of the error
    tail: Array  # what the last frame removes from this one's overlap
    residual: Residual
    bands: Bands
    room_bands: Bands  # the same, for the rooms' longer frames
    room_scale: Array  # from a band's power there, where it is emphasised, to its power here
    analysis: Array  # the windows
    synthesis: Array
    noise: Array  # white, with a power of 1 in a bin
    transform: Fourier
    spectrum: Array
    per_bin: Array  # two rows of scratch
    per_band: Array  # the powers of the three signals, and of the main room's misalignment
    harmonics: Array

    def describe(self, references: History, results: Array, offset: float) -> None:
        """Analyse the newest frame of each signal. The error comes last, and its spectrum stays."""
        block, power = results.shape[1], row(self.per_bin, 0)
        for which in range(2):
            frame = row(self.frames, which)
            copy(span(frame, 0, block), span(frame, block, block))
            copy(span(frame, block, block), row(results, which))
        for signal in range(3):
            fill(power, 0)
            for channel in range(len(references.samples) if signal == REFERENCE else 1):
                samples = row(self.frames, signal - ECHO) if signal else references.segment(channel, 0, 2 * block)
                _windowed(self.spectrum, samples, self.analysis, offset * (signal == ERROR))
                self.transform.analyse(self.spectrum, self.spectrum)
                add_power(self.spectrum, power, 1.0)
            self.bands.sum_bands(row(self.per_band, signal), power)
            harmonics = self.harmonics
            if signal == REFERENCE:
                harmonics = self.residual.resemblance.add_reference(row(self.per_band, REFERENCE))
            if signal != ECHO:
                self.bands.find_harmonics(harmonics, power)

    def note_misalignment(self, power: Array, known: bool) -> None:
        expected = row(self.per_band, MISALIGNMENT)
        fill(expected, 0)
        if known:
            self.room_bands.sum_bands(expected, power)
            set_product(expected, expected, self.room_scale)

    def suppress(self, cleaned: Array, lead: float, learning: bool, listening: bool, turn: int) -> None:
        """Fill `cleaned` with the block that ends an overlap before the frame that was described."""
        block, overlap, frame = cleaned.size, self.tail.size, self.spectrum
        copy(cleaned, span(row(self.frames, 1), block - overlap, block))
        add_scaled(span(cleaned, 0, overlap), -1, self.tail)
        fill(self.tail, 0)
        if listening:
            powers = row(self.per_band, ERROR), row(self.per_band, ECHO), row(self.per_band, MISALIGNMENT)
            self.residual.find_gains(powers, self.harmonics, lead, learning)
            self.shape_removal(turn)
            self.transform.synthesise(frame, frame)
            set_product(frame, frame, self.synthesis)
            add_scaled(cleaned, -1, span(frame, block - overlap, block))
            copy(self.tail, span(frame, 2 * block - overlap, overlap))

    def shape_removal(self, turn: int) -> None:
        """Turn the error's spectrum E into (1 - gain) E, less noise that makes up for the background in it."""
        removed, added, first = row(self.per_bin, 0), row(self.per_bin, 1), 0
        for band in range(BANDS):
            size, gain = self.bands.sizes[band], self.residual.gains[band]
            if size:
                background = (1 + MINIMUM_BIAS / math.sqrt(size)) * self.residual.powers[NOISE, band]
                # Noise fills the whole frame, where the signal had a window: so it needs twice the power.
                level = math.sqrt(2 * (1 - gain * gain) * min(background, self.per_band[ERROR, band]) / size)
                for place in range(first, first + size):
                    removed[self.bands.rising[place]], added[self.bands.rising[place]] = 1 - gain, level
                first += size
        start = turn * 7919 % (self.noise.size - self.spectrum.size)  # a prime, so that the cuts do not repeat
        _replace(self.spectrum, span(self.noise, start, self.spectrum.size), removed, added)

    def _rest(self) -> None:
        self.frames[:] = self.tail[:] = 0
        self.residual._rest()

    def _state(self) -> State:
        return {"frames": self.frames, "tail": self.tail, "residual": self.residual._state()}


def _windows(block: int, overlap: int) -> tuple[Array, Array]:
    """For analysis and synthesis. Their product rises and falls over an overlap, and is zero before that."""

    def rise(length: int) -> Array:
        return np.sin(np.pi / 2 * (np.arange(length) + 0.5) / length)

    flat, edge = block - overlap, rise(overlap)
    analysis = np.concatenate([rise(block), np.ones(flat), edge[::-1]])
    return analysis, np.concatenate([np.zeros(flat), edge, np.ones(flat), edge[::-1]]) ** 2 / analysis


def suppressor(rate: float, block: int, longest_delay: int, emphasis: float, seed: int) -> Suppressor:
    """Each microphone has its own `seed`, so that their comfort noises are independent."""
    transform, overlap = fourier(block, float), overlap_length(rate, block)
    analysis, synthesis = _windows(block, overlap)
    longer = fourier(FRAME * block // 2, float)
    room_bands, frequencies = bands(longer, rate), np.sort(abs(longer._frequencies()))
    middles = np.minimum(np.cumsum(room_bands.sizes) - (room_bands.sizes + 1) // 2, len(frequencies) - 1)
    emphasis_gains = abs(1 - emphasis * np.exp(1j * frequencies[middles])) ** 2
    return Suppressor(
        frames=aligned_rows(2, 2 * block),
        tail=aligned_zeros(overlap, float),
        residual=residual(longest_delay // block + 1),
        bands=bands(transform, rate),
        room_bands=room_bands,
        room_scale=0.25 / emphasis_gains,  # a window of twice the energy, and twice the bins
        analysis=analysis,
        synthesis=synthesis,
        noise=np.random.RandomState(seed).normal(0, 0.5**0.5, 2 * block * NOISE_FRAMES),  # the same in every NumPy
        transform=transform,
        spectrum=aligned_zeros(2 * block, float),
        per_bin=aligned_rows(2, block),
        per_band=aligned_rows(4, BANDS),
        harmonics=aligned_zeros(HARMONIC_BINS, float),
    )
