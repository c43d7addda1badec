"""Fixed FIR filters, by whichever of direct and FFT convolution is faster."""

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.engine.drivers import simulate
from tapwise.structures.fir import fir

LONGEST_DIRECT = 1536  # bytes of taps; complex taps count double again
BATCH = 1 << 15  # samples transformed at once, to stay in the cache


class Convolver:
    def __init__(self, taps: Array, biases: Array, resting: Array | float) -> None:
        """`taps` is (outputs, inputs, taps), in the signals' precision. Before the first sample x was `resting`."""
        outputs, inputs, length = taps.shape
        self.taps, self.biases = taps, biases if biases.any() else None
        self.structure = fir(length, inputs, taps.dtype, outputs=outputs)
        self.structure._taps()[:] = taps
        self.past[:] = resting
        self.direct = simulate.bind(self.structure, *np.zeros((2, 0, 1), taps.dtype))
        self.work = taps[0].nbytes * (2 if np.iscomplexobj(taps) else 1)

    @property
    def past(self) -> Array:
        """A live view of the input that the next sample's taps will meet, oldest first."""
        return self.structure.line._state()[2:]

    def filter(self, x: Array, y: Array) -> None:
        """Both are contiguous, and in the taps' precision."""
        if self.work <= LONGEST_DIRECT or self.work * len(x) < 1 << 22:
            self.direct(self.structure, x, y)
        else:
            self._overlap_save(x, y)
            if memory := len(self.past):
                self.past[:] = np.concatenate([self.past, x[-memory:]])[-memory:]
        if self.biases is not None:
            y += self.biases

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
