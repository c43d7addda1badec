"""The channel equaliser."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tapwise.engine.arrays import Array
from tapwise.engine.checks import check_count, check_number
from tapwise.equalisation.receiver import Receiver, receive, receiver
from tapwise.runtime import model_file
from tapwise.runtime.storage import Stored
from tapwise.signals.checks import PRECISIONS, block, check_finite, fixed_numbers, numbers, precision

MOST_POINTS, MOST_TAPS, MOST_SAMPLES_PER_SYMBOL = 4096, 256, 64
SLICE = 1 << 14  # symbols in one call of the kernel, so that Ctrl-C is answered


class Equalised(NamedTuple):
    """One of each for every symbol."""

    output: Array  # soft, in the constellation's units
    symbols: Array  # the nearest points of the constellation


@dataclass(eq=False)
class Equaliser(Stored):
    """Recovers symbols from a channel with echoes and a carrier offset, at any signal level.

    It learns from training symbols where they are given, and otherwise from its own decisions. Without training,
    or when the lock is lost, it starts blind. Any split of a stream into calls gives the same result, and the
    first call fixes the precision. Bad input raises ValueError and leaves the equaliser as it was.

    Args:
        constellation: The symbols that may be sent, real or complex.
        taps: The length of the feedforward filter in samples, up to 256.
        samples_per_symbol: A whole number.
        feedback: How many past decisions are fed back. They help on a channel with a null.
        step: Of NLMS, which tracks the channel once it is learned. Larger steps follow faster, and add
            about `step / 2` to the error's power.
        phase_bandwidth: The phase loop's noise bandwidth, as a share of the symbol rate. Raise it for a
            carrier whose phase wanders.

    >>> import numpy as np, tapwise as tw
    >>> qpsk = np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j])
    >>> sent = np.random.default_rng(0).choice(qpsk, 2000)
    >>> received = np.convolve(sent, [0, 0, 0.6, 1, 0.5j])
    >>> equaliser = tw.Equaliser(qpsk, samples_per_symbol=1)
    >>> symbols = equaliser.equalise(received, training=sent[:200]).symbols
    >>> equaliser.locked, np.array_equal(symbols[200:], sent[200 : len(symbols)])
    (True, True)
    """

    constellation: ArrayLike
    taps: int = 31
    samples_per_symbol: int = 2
    feedback: int = 0
    _: KW_ONLY
    step: float = 0.03
    phase_bandwidth: float = 0.01

    def __post_init__(self) -> None:
        points = self.constellation = fixed_numbers("constellation", self.constellation)
        if points.ndim != 1 or not 2 <= len(points) <= MOST_POINTS or len(np.unique(points)) < len(points):
            raise ValueError(f"constellation must be a list of 2 to {MOST_POINTS:,} different symbols")
        check_number("the constellation's largest symbol", abs(points).max(), 1e-12, 1e12)
        check_count("taps", self.taps, 1, MOST_TAPS)
        check_count("samples_per_symbol", self.samples_per_symbol, 1, MOST_SAMPLES_PER_SYMBOL)
        check_count("feedback", self.feedback, 0, MOST_TAPS)
        check_number("step", self.step, 0, 1, "()")
        check_number("phase_bandwidth", self.phase_bandwidth, 0, 0.1, "(]")
        self._training: Array  # that waits for its samples
        self.about = {}
        self.reset()

    def __setattr__(self, name: str, value: Any) -> None:
        if "about" in vars(self) and name in self.settings():
            raise AttributeError(f"{name} is fixed when an Equaliser is made")
        super().__setattr__(name, value)

    def equalise(self, received: ArrayLike, training: ArrayLike | None = None, *, learn: bool = True) -> Equalised:
        """Continue the stream, and return the symbols that are ready. The last `latency` wait for the next call.

        With training, symbol k of the stream's results is the estimate of the k-th symbol sent, for any delay of
        the channel within the taps. A blind start cannot know that delay, or tell apart the constellation's
        symmetrical turns.

        Args:
            received: The next samples.
            training: The symbols that were sent, from the first whose samples this call completes. NaN is
                a symbol that is not known. Those that reach beyond this call are kept for the next.
            learn: False holds the taps still. The carrier is still followed.
        """
        samples = numbers("received", received)
        dtype = self._dtype or np.result_type(precision(samples), 1j if np.iscomplexobj(self.constellation) else 1)
        samples = block("received", samples, dtype, 1)
        check_finite(samples, samples[:0], ("received", ""))
        known = self._training if training is None else self._checked_training(training, dtype)
        if not (samples.size or known.size):  # an empty call fixes nothing
            return Equalised(samples[:, 0], samples[:, 0])
        if self._dtype is None:
            self._open(dtype)
        self._training = known
        self.samples += len(samples)
        return self._run(samples[:, 0], bool(learn))

    def flush(self) -> Equalised:
        """End the recording and return the symbols that still wait. What was learned is kept."""
        now = self._receiver.status[0]
        count = now["waiting"] + (now["filled"] > 0)
        padding = (self.latency + (now["filled"] > 0)) * self.samples_per_symbol - now["filled"]
        results = self._run(np.zeros(padding if count else 0, self._dtype), False)
        self.restart()
        return results

    def restart(self) -> None:
        """Drop the samples and training that wait, for a new recording. What was learned is kept."""
        self._receiver._rest()
        self._training = np.zeros(0)

    def reset(self) -> None:
        """Forget everything but the settings."""
        self._open(None)
        self.samples = 0  # that it has consumed

    @property
    def latency(self) -> int:
        """How many symbols are held back, so that the taps can reach the samples that follow them."""
        return self._receiver.latency

    @property
    def locked(self) -> bool:
        """Whether the eye is open, judged on the last hundred symbols or so."""
        return bool(self._receiver.status["locked"][0])

    @property
    def carrier_offset(self) -> float:
        """In cycles a symbol."""
        return float(np.angle(self._receiver.carrier.loop["turn"][0])) / (2 * math.pi)

    @property
    def weights(self) -> Array:
        """A copy of the feedforward taps in `scipy.signal.lfilter` order, and then the feedback taps.

        The carrier's phase is apart. Fed-back symbols are added, in the constellation's units.
        """
        live = self._receiver
        weights = live.fir.weights.copy()
        weights[: self.taps] *= live.constellation.unit
        weights[self.taps :] *= live.status["rms"][0]
        return self._typed(weights)

    def _open(self, dtype: np.dtype | None) -> None:
        """Real signals go through the same kernel as complex ones."""
        sizes = int(self.taps), int(self.samples_per_symbol), int(self.feedback)
        working = np.result_type(dtype or float, 1j)
        self._receiver: Receiver = receiver(
            np.asarray(self.constellation, complex), *sizes, float(self.step), float(self.phase_bandwidth), working
        )
        self._dtype, self._training = dtype, np.zeros(0)

    def _checked_training(self, training: ArrayLike, dtype: np.dtype) -> Array:
        known = np.atleast_1d(numbers("training", training))
        if known.ndim > 1:
            raise ValueError(f"training must have shape (symbols,), not {known.shape}")
        if dtype.kind != "c" and np.nan_to_num(known.imag).any():
            raise ValueError("training is complex, but the constellation and the received signal are real")
        if (abs(known) > 100 * abs(np.asarray(self.constellation)).max()).any():
            raise ValueError("training must be in the constellation's units, but is far larger than its symbols")
        return known.astype(complex)

    def _run(self, samples: Array, learning: bool) -> Equalised:
        live, written, stride = self._receiver, 0, SLICE * self.samples_per_symbol
        dtype = live.errors.dtype
        output, symbols = np.empty((2, len(samples) // self.samples_per_symbol + 1), dtype)
        for start in range(0, len(samples), stride):
            part = samples[start : start + stride].astype(dtype, copy=False)
            arriving = (live.status["filled"][0] + len(part)) // self.samples_per_symbol
            known, self._training = self._training[:arriving].astype(dtype), self._training[arriving:]
            written += receive(live, part, known, output[written:], symbols[written:], learning)
        return Equalised(self._typed(output[:written]), self._typed(symbols[:written]))

    def _typed(self, values: Array) -> Array:
        return values.real.copy() if self._dtype and self._dtype.kind != "c" else values

    def _export(self) -> dict[str, Any]:
        contents = super()._export()
        if self._dtype is None:
            return contents
        known = np.isfinite(self._training)
        training = {"symbols": np.where(known, self._training, 0), "known": known}
        state = model_file.snapshot(self._receiver._state())
        return contents | {"dtype": self._dtype.name, "samples": self.samples, "training": training, "state": state}

    def _resume(self, contents: dict[str, Any]) -> None:
        if "state" in contents:
            self._open(PRECISIONS[np.dtype(contents["dtype"])])
            model_file.restore(self._receiver._state(), contents["state"])
            self._receiver._verify()
            self.samples, training = int(contents["samples"]), contents["training"]
            self._training = np.where(np.array(training["known"], bool), training["symbols"], np.nan).astype(complex)
