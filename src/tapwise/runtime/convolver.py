"""Fixed FIR filters, by whichever of direct and FFT convolution is faster."""

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.engine.drivers import simulate
from tapwise.runtime.runner import Runner
from tapwise.structures.fir import fir

LONGEST_DIRECT = 1536  # bytes of taps; complex taps count double again
BATCH = 1 << 15  # samples transformed at once, to stay in the cache


class Convolver(Runner):
    def __init__(self, taps: Array, biases: Array, resting: Array | float) -> None:
        """`taps` is (outputs, inputs, taps)."""
        self.taps, self.biases, self.resting = taps, biases, resting
        self.past = np.zeros((taps.shape[2] - 1, taps.shape[1]), taps.dtype)
        self.cost, self.size, self.samples = 16 * len(taps) * taps.shape[1], 0, 0

    def rest(self) -> None:
        self.past[:] = self.resting

    def offset(self) -> Array | float:
        return self.resting

    def filter(self, x: Array, y: Array) -> None:
        work = self.taps[0].nbytes * (2 if np.iscomplexobj(x) else 1)
        if work <= LONGEST_DIRECT or work * len(x) < 1 << 22:
            self._direct(x, y)
        else:
            self._overlap_save(x, y)
        if self.biases.any():
            y += self.biases
        if len(self.past):
            self.past = np.concatenate([self.past, x[-len(self.past) :]])[-len(self.past) :]

    def _direct(self, x: Array, y: Array) -> None:
        column = y if y.shape[1] == 1 else np.empty((len(x), 1), x.dtype)
        for output, taps in enumerate(self.taps):
            structure = fir(taps.shape[1], len(taps), x.dtype)
            structure._taps()[:], structure.line._state()[2:] = taps, self.past
            simulate(structure, x, column)
            if column is not y:
                y[:, output] = column[:, 0]

    def _overlap_save(self, x: Array, y: Array) -> None:
        from scipy import fft

        forward, inverse = (fft.fft, fft.ifft) if np.iscomplexobj(x) else (fft.rfft, fft.irfft)
        memory = len(self.past)
        size = min(max(1 << (3 * memory).bit_length(), 2048), fft.next_fast_len(len(x) + memory, real=True))
        hop = size - memory
        responses = forward(self.taps, size)[:, :, None]
        stride = hop * max(BATCH // size, 8)
        for start in range(0, len(x), stride):
            piece = x[start : start + stride]
            padded = np.zeros((x.shape[1], memory + len(piece) + -len(piece) % hop), x.dtype)
            padded[:, :memory] = (x[start - memory : start] if start else self.past).T
            padded[:, memory : memory + len(piece)] = piece.T
            spectra = forward(np.lib.stride_tricks.sliding_window_view(padded, size, axis=1)[:, ::hop])
            for output, response in enumerate(responses):
                product = spectra[0] * response[0] if len(response) == 1 else (spectra * response).sum(0)
                blocks = inverse(product, size, overwrite_x=True)[:, memory:]
                y[start : start + stride, output] = blocks.ravel()[: len(piece)]
