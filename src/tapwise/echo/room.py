"""A room's response, learned by a partitioned frequency-domain Kalman filter with a diagonal covariance.

For each bin, with the reference's spectrum X[p], weight W[p] and variance P[p] of each partition p:

    S     = sum over p of P[p] |X[p]|^2 / 2 + noise        the expected power of the error E
    W[p] += STEP P[p] conj(X[p]) E / (2 S)
    P[p] *= 1 - SHRINK P[p] |X[p]|^2 / (2 S)

The noise is the error's own recent power, so a near-end talker lowers the step in the bins that they occupy,
and there is no double-talk detector. Frames are four blocks long and partitions two. Each update thus sees
two blocks of error, which is enough to find the gaps between a talker's harmonics.

Enzner and Vary, "Frequency-domain adaptive Kalman filter for acoustic echo control in hands-free
telephones", Signal Processing 86(6), 2006.
"""

from typing import NamedTuple

import numpy as np

from tapwise.echo import TINY
from tapwise.engine.arrays import Array, State, aligned_rows, aligned_zeros
from tapwise.engine.compiler import inline, part
from tapwise.engine.fourier import Bins, Fourier, add_product, binwise
from tapwise.engine.lanes import Stretch, lanewise
from tapwise.engine.registers import Vector
from tapwise.engine.vectors import copy, fill, row, set_scaled, span
from tapwise.structures.frequency.partitioned import Partitions

PARTITION, FRAME = 2, 4  # in blocks
NEIGHBOURS = 4  # bins that share an estimate of the noise
STEP = 1.6
SHRINK = 0.4  # less than 1, because frames overlap and so each tells little that is new
# Below a voice's pitch an emphasised frame holds mostly leakage from higher bins. Were that taken for information,
# a deeper voice would later find its bins wrong and their variances gone.
LEAKAGE_HZ = 250.0
LEAKAGE_SHRINK = 0.15  # relative to SHRINK
NOISE_RATE = 0.5


@lanewise(sections=2 * NEIGHBOURS)
def _follow_noise(error: Stretch, noise: Stretch, expected: Stretch, rates: list[Vector]) -> None:
    """In bit-reversed order, neighbouring bins lie at the same place in equal sections of the spectrum."""
    keep, take, power = rates
    for number in range(2 * NEIGHBOURS):
        power = power + error.section(number).squares()
    level = keep * noise + take * power
    noise.store(level)
    for number in range(NEIGHBOURS):
        expected.section(number).store(level)


@binwise()
def _add_misalignment(spectrum: Bins, variance: Stretch, misalignment: Stretch, half: Vector) -> None:
    misalignment.store(misalignment + half * variance * spectrum.power())


@lanewise()
def _invert_sum(values: Stretch, others: Stretch, one: Vector) -> None:
    values.store(one / (values + others))


@binwise()
def _correct(
    weights: Bins,
    variance: Stretch,
    spectrum: Bins,
    error: Bins,
    precision: Stretch,
    shrink: Stretch,
    rates: list[Vector],
) -> None:
    scale, step, process_noise = rates
    gain = variance * precision
    moved = weights * scale + error.against(spectrum) * (step * gain)
    weights.store(moved)
    variance.store(variance - variance * (shrink * gain * spectrum.power()) + process_noise * moved.power())


@inline
def spectrum_for(inputs: Partitions, index: int) -> Array:
    """The frame that a row of weights multiplies. There is one for each block, and a partition is longer."""
    return inputs.facing(index + (PARTITION - 1) * (index - index % inputs.channels))


@inline
def convolve(frame: Array, weights: Array, inputs: Partitions, transform: Fourier) -> None:
    """Overlap-save: the second half of the frame becomes the response in the last two blocks."""
    fill(frame, 0)
    for index in range(len(weights)):
        add_product(frame, row(weights, index), spectrum_for(inputs, index))
    transform.synthesise(frame, frame)


@inline
def advance_taps(weights: Array, channel: int, channels: int, shift: int, transform: Fourier) -> None:
    """Drop the first `shift` taps of one reference's response, so that the others come sooner."""
    length = weights.shape[1] // 2
    for index in range(channel, len(weights), channels):
        transform.synthesise(row(weights, index), row(weights, index))
    for index in range(channel, len(weights), channels):
        taps = row(weights, index)
        copy(span(taps, 0, length - shift), span(taps, shift, length - shift))
        fill(span(taps, length - shift, length + shift), 0)
        if index + channels < len(weights):
            copy(span(taps, length - shift, shift), row(weights, index + channels))
        transform.analyse(taps, taps)


@part
class Room(NamedTuple):
    weights: Array  # a spectrum in row `partition * channels + channel`
    variance: Array
    noise: Array  # for each group of neighbouring bins
    misalignment: Array  # S without the noise: the power of the echo that is expected to remain
    precision: Array  # 1 / S
    shrink: Array  # SHRINK / 2 for each bin
    prior: Array  # each row's variance before anything is known, for an echo as loud as the reference
    process_noise: float  # the share of its power by which a weight is expected to change in a block
    caution: float  # the noise, relative to the error's power

    def start_from_prior(self, gain: float) -> None:
        fill(self.weights, 0)
        for index in range(len(self.variance)):
            fill(row(self.variance, index), gain * self.prior[index])

    def rescale_prior(self, ratio: float) -> None:
        """While data are few, the weights are proportional to the prior. Those that were too free shrink with it."""
        set_scaled(self.variance, ratio, self.variance)
        if ratio < 1:
            set_scaled(self.weights, ratio, self.weights)

    def correct(self, inputs: Partitions, error: Array, scale: float) -> None:
        """One update from the error's spectrum, after multiplying the weights by `scale`."""
        _follow_noise(error, self.noise, self.precision, (1 - NOISE_RATE, NOISE_RATE * self.caution / NEIGHBOURS, TINY))
        fill(self.misalignment, 0)
        for index in range(len(self.weights)):
            _add_misalignment(spectrum_for(inputs, index), row(self.variance, index), self.misalignment, 0.5)
        _invert_sum(self.precision, self.misalignment, 1.0)
        rates = (scale, STEP / 2, self.process_noise)
        for index in range(len(self.weights) - 1, -1, -1):  # backwards, since the last rows are still in the cache
            weights, variance = row(self.weights, index), row(self.variance, index)
            _correct(weights, variance, spectrum_for(inputs, index), error, self.precision, self.shrink, rates)

    def truncate(self, transform: Fourier, channels: int, turn: int) -> None:
        """The gradient constraint: cut one partition back to half a frame of taps. They take turns."""
        for channel in range(channels):
            weights = row(self.weights, (turn * channels + channel) % len(self.weights))
            transform.synthesise(weights, weights)
            fill(span(weights, weights.size // 2, weights.size // 2), 0)
            transform.analyse(weights, weights)

    def _state(self) -> State:
        return {"weights": self.weights, "variance": self.variance, "noise": self.noise}


def room(profile: Array, channels: int, frequencies: Array, process_noise: float, caution: float) -> Room:
    """`profile` is the prior variance of each partition, and `frequencies` are the bins', in hertz."""
    prior, bins = np.repeat(profile, channels), frequencies.size
    shrink = aligned_zeros(bins, float)
    shrink[:] = SHRINK / 2 * (1 - (1 - LEAKAGE_SHRINK) / (1 + (frequencies / LEAKAGE_HZ) ** 4))
    weights, variance = aligned_rows(len(prior), 2 * bins), aligned_rows(len(prior), bins)
    noise, (misalignment, precision) = aligned_zeros(bins // NEIGHBOURS, float), aligned_rows(2, bins)
    return Room(weights, variance, noise, misalignment, precision, shrink, prior, process_noise, caution)


def taps_of(weights: Array, channels: int, transform: Fourier) -> Array:
    """A room's weights in time, (references, taps)."""
    length = weights.shape[1] // 2
    return transform._frames(weights)[:, :length].reshape(-1, channels, length).swapaxes(0, 1).reshape(channels, -1)


def weights_of(taps: Array, transform: Fourier) -> Array:
    """The reverse of `taps_of`."""
    length = transform.twist.size // 2
    frames = taps.reshape(len(taps), -1, length).swapaxes(0, 1).reshape(-1, length)
    return transform._spectra(np.hstack([frames, np.zeros_like(frames)]))
