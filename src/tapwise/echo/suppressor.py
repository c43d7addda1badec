"""The residual-echo suppressor: a gain for each band of the cancelled signal, and comfort noise for what it removes.

Frames are a block apart. Their window rises slowly and falls fast, and their results overlap only in the fall,
which is the added latency. They are emphasised, or that fast fall would spread rumble into every band.
Only what is to be removed is synthesised, so where every gain is 1 the signal passes exactly.
"""

import math
from typing import NamedTuple

import numpy as np

from tapwise.echo.bands import BANDS, HARMONIC_BINS, Bands, bands
from tapwise.echo.emphasis import de_emphasise
from tapwise.echo.history import History
from tapwise.echo.residual import NOISE, Residual, residual
from tapwise.echo.room import FRAME
from tapwise.echo.timing import USUAL_BLOCK, Timing
from tapwise.engine.arrays import Array, State, aligned_rows, aligned_zeros
from tapwise.engine.compiler import part
from tapwise.engine.fourier import Bins, Fourier, add_power, binwise, fourier
from tapwise.engine.lanes import Stretch, lanewise
from tapwise.engine.registers import Vector
from tapwise.engine.vectors import add_scaled, copy, energy, fill, row, set_product, set_scaled, span

REFERENCE, ECHO, ERROR, MISALIGNMENT = range(4)
MINIMUM_BIAS = 2.5  # comfort noise in a band of n bins is 1 + this / sqrt(n) times its minimum
NOISE_FRAMES = 16  # the length of the table from which comfort noise is cut


@lanewise()
def _windowed(frame: Stretch, samples: Stretch, before: Stretch, window: Stretch, constants: list[Vector]) -> None:
    offset, emphasis = constants
    now, last = (each - offset * each.sign().magnitudes() for each in (samples, before))  # a mute has no offset
    frame.store(window * (now - emphasis * last))


@binwise()
def _replace(spectrum: Bins, noise: Bins, removed: Stretch, added: Stretch) -> None:
    spectrum.store(spectrum * removed - noise * added)


@part
class Suppressor(NamedTuple):
    frames: Array  # of the echo's estimate and of the error, each with the sample before it
    tail: Array  # what the last frame removes from this one's overlap
    last: Array  # the last sample that was removed
    residual: Residual
    bands: Bands
    room_bands: Bands  # the same, for the rooms' longer frames
    room_scale: float  # from a band's power there to its power here
    analysis: Array  # the windows
    synthesis: Array
    noise: Array  # white, and as loud after synthesis as a signal with a power of 1 in a bin
    transform: Fourier
    spectrum: Array
    per_bin: Array  # two rows of scratch
    per_band: Array  # the powers of the three signals, and of the main room's misalignment
    harmonics: Array
    flattening: Array  # undoes the emphasis in each band's power
    emphasis: float

    def describe(self, references: History, results: Array, offset: float) -> None:
        """Analyse the newest frame of each signal. The error comes last, and its spectrum stays."""
        block, length, power = results.shape[1], self.frames.shape[1], row(self.per_bin, 0)
        for which in range(2):
            frame = row(self.frames, which)
            copy(span(frame, 0, length - block), span(frame, block, length - block))
            copy(span(frame, length - block, block), row(results, which))
        for signal in range(3):
            fill(power, 0)
            for channel in range(len(references.samples) if signal == REFERENCE else 1):
                samples = row(self.frames, signal - ECHO) if signal else references.segment(channel, 0, length)
                constants = offset * (signal == ERROR), self.emphasis
                _windowed(self.spectrum, span(samples, 1, length - 1), samples, self.analysis, constants)
                self.transform.analyse(self.spectrum, self.spectrum)
                add_power(self.spectrum, power, 1.0)
            self.bands.sum_bands(row(self.per_band, signal), power)
            set_product(row(self.per_band, signal), row(self.per_band, signal), self.flattening)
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
            set_product(expected, expected, self.flattening)
            set_scaled(expected, self.room_scale, expected)

    def suppress(self, cleaned: Array, lead: float, learning: bool, listening: bool, turn: int) -> None:
        """Fill `cleaned` with the block that ends an overlap before the frame that was described."""
        block, overlap, frame = cleaned.size, self.tail.size, self.spectrum
        start, removal = frame.size - overlap - block, cleaned
        fill(removal, 0)
        copy(span(removal, 0, overlap), self.tail)
        fill(self.tail, 0)
        if listening:
            powers = row(self.per_band, ERROR), row(self.per_band, ECHO), row(self.per_band, MISALIGNMENT)
            self.residual.find_gains(powers, self.harmonics, lead, learning)
            self.shape_removal(turn)
            self.transform.synthesise(frame, frame)
            set_product(frame, frame, self.synthesis)
            add_scaled(removal, 1, span(frame, start, block))
            copy(self.tail, span(frame, start + block, overlap))
        self.last[0] = de_emphasise(removal, self.last[0], self.emphasis) if energy(removal) else 0.0
        set_scaled(cleaned, -1, removal)
        add_scaled(cleaned, 1, span(row(self.frames, 1), start + 1, block))

    def shape_removal(self, turn: int) -> None:
        """Turn the error's spectrum E into (1 - gain) E, less noise that makes up for the background in it."""
        removed, added, first = row(self.per_bin, 0), row(self.per_bin, 1), 0
        for band in range(BANDS):
            size, gain = self.bands.sizes[band], self.residual.gains[band]
            if size:
                background = (1 + MINIMUM_BIAS / math.sqrt(size)) * self.residual.powers[NOISE, band]
                missing = (1 - gain * gain) * min(background, self.per_band[ERROR, band])
                level = math.sqrt(missing / (size * self.flattening[band]))
                for place in range(first, first + size):
                    removed[self.bands.rising[place]], added[self.bands.rising[place]] = 1 - gain, level
                first += size
        start = turn * 7919 % (self.noise.size - self.spectrum.size)  # a prime, so that the cuts do not repeat
        _replace(self.spectrum, span(self.noise, start, self.spectrum.size), removed, added)

    def _rest(self) -> None:
        self.frames[:] = self.tail[:] = self.last[:] = 0
        self.residual._rest()

    def _state(self) -> State:
        return {"frames": self.frames, "tail": self.tail, "last": self.last, "residual": self.residual._state()}


def _windows(length: int, block: int, overlap: int) -> tuple[Array, Array]:
    """For analysis and synthesis. Their product rises and falls over an overlap, and is zero before that."""

    def rise(length: int) -> Array:
        return np.sin(np.pi / 2 * (np.arange(length) + 0.5) / length)

    edge = rise(overlap)
    analysis = np.concatenate([rise(length - overlap), edge[::-1]])
    product = np.concatenate([np.zeros(length - block - overlap), edge, np.ones(block - overlap), edge[::-1]]) ** 2
    return analysis, product / analysis


def suppressor(timing: Timing, longest_delay: int, emphasis: float, seed: int) -> Suppressor:
    """Each microphone has its own `seed`, so that their comfort noises are independent."""
    rate, block, _, overlap, length = timing
    transform = fourier(length // 2, float)
    analysis, synthesis = _windows(length, block, overlap)
    own_bands, frequencies = bands(transform, rate), np.sort(abs(transform._frequencies()))
    middles = np.minimum(np.cumsum(own_bands.sizes) - (own_bands.sizes + 1) // 2, len(frequencies) - 1)
    # The noise fills a whole frame where the signal had a window, and then passes the other window.
    noise_power = length / np.sum(analysis**2) * block / np.sum(synthesis**2)
    generator = np.random.RandomState(seed)  # the same in every NumPy
    return Suppressor(
        frames=aligned_rows(2, length + 1),
        tail=aligned_zeros(overlap, float),
        last=np.zeros(1),
        residual=residual(longest_delay // block + 1, block / rate / USUAL_BLOCK),
        bands=own_bands,
        room_bands=bands(fourier(FRAME * block // 2, float), rate),
        room_scale=(length / (FRAME * block)) ** 2,  # both the window's energy and the number of bins differ
        analysis=analysis,
        synthesis=synthesis,
        noise=generator.normal(0, math.sqrt(noise_power / 2), length * NOISE_FRAMES),
        transform=transform,
        spectrum=aligned_zeros(length, float),
        per_bin=aligned_rows(2, length // 2),
        per_band=aligned_rows(4, BANDS),
        harmonics=aligned_zeros(HARMONIC_BINS, float),
        flattening=1 / abs(1 - emphasis * np.exp(1j * frequencies[middles])) ** 2,
        emphasis=emphasis,
    )
