"""The acoustic echo canceller."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal

import numpy as np

from tapwise.echo.canceller import canceller
from tapwise.echo.clock import STEPS
from tapwise.echo.duplex import Duplex
from tapwise.echo.migration import for_predicting, from_format_1, from_format_2
from tapwise.echo.runner import EchoRunner
from tapwise.echo.timing import Timing, timing
from tapwise.engine.arrays import Array, State
from tapwise.engine.checks import check_choice, check_count, check_flag, check_number
from tapwise.filters.base import Filter
from tapwise.filters.results import Traits
from tapwise.model.frozen import FrozenModel
from tapwise.model.stages import Stage, Taps
from tapwise.runtime.runner import Runner, banked, each_output
from tapwise.signals.checks import Layout

LOWEST_RATE, HIGHEST_RATE = 8000, 192_000
LONGEST_DELAY = 2.05  # seconds that are searched
EARLIEST, LATEST = 10, 60  # seconds by which `delay` may advance the reference, and delay it
TAILS = 0.05, 2  # the shortest and the longest, in seconds
MOST_PATHS = 64


@dataclass(eq=False)
class EchoCanceller(Filter):
    """Removes the echo of a loudspeaker from a microphone: `adapt(reference, microphone).error`.

    It learns the loudspeaker's distortion and the room, finds and follows a bulk delay of up to 2 s,
    and keeps up with clock drift. By default it only subtracts, so a near-end talker passes undistorted.
    `output` is always what was taken out. Results are `latency` samples late, which is about 20 ms; `flush`
    returns the last of them. `duplex` takes the playback apart from the microphone.

    Signals are real. Several references and microphones are (samples, channels), and references should
    have like levels. It learns by blocks of 8 to 16 ms: a mask pauses every block that it touches and
    the next, and holds the delay still.

    Args:
        rate: Samples a second, from 8,000 to 192,000.
        tail: Seconds of the room's response to model after the bulk delay, from 0.05 to 2.
        activation: "hinges" learns an odd, piecewise linear curve for each loudspeaker. None is linear.
        delay: Samples by which the reference is delayed first, for echo that is over 2 s late. If
            negative, the canceller looks ahead and its results come that much later: use it where the
            echo may come before the reference, as in files recorded by two clocks.
        suppress: Also attenuate the echo that subtracting leaves, and put comfort noise in its place. This
            gives `near_end_talking`. `filter` and `predict` have no microphone, so they give the echo's
            estimate either way.
        low_latency: If False, results are 25 ms late at 16 kHz, and 41 ms when suppressing. The echo may
            then come 8 ms before its reference.

    >>> import numpy as np, tapwise as tw
    >>> far = np.random.default_rng(0).normal(size=32_000)
    >>> microphone = np.r_[np.zeros(400), 0.5 * far[:-400]]
    >>> canceller = tw.EchoCanceller(rate=8000, suppress=True)
    >>> cleaned = canceller.adapt(far, microphone).error
    >>> print(f"{canceller.echo_delay:.3f} s", cleaned[-4000:].std() < 0.01, canceller.near_end_talking)
    0.050 s True False
    """

    rate: float
    _: KW_ONLY
    tail: float = 0.256
    activation: Literal["hinges"] | None = "hinges"
    delay: int = 0
    suppress: bool = False
    low_latency: bool = True

    @property
    def traits(self) -> Traits:
        return Traits(complex=False, batch_fit=False)

    @property
    def latency(self) -> int:
        return super().latency + self._timing.latency

    @property
    def _timing(self) -> Timing:
        return timing(self.rate, self.suppress, self.low_latency)

    @property
    def weights(self) -> Array:
        """The room's taps from just before the echo: (taps,), or (microphones, references, taps)."""
        taps = np.array([runner.taps() for runner in self._runners()], self._opened().layout.dtype)
        return _squeezed(taps)

    @property
    def echo_delay(self) -> Any:
        """Seconds from the reference to its strongest echo, or NaN while no echo is being cancelled.

        A number, or (microphones, references).
        """
        return _squeezed((np.array([runner.lags() for runner in self._runners()]) + self.delay) / self.rate)

    @property
    def drift_ppm(self) -> Any:
        """How fast the delay grows, in parts per million. A number, or one for each microphone."""
        drifts = [1e6 / STEPS * runner.process.clock.estimate["drift"][0] for runner in self._runners()]
        return np.squeeze(drifts)[()]

    @property
    def near_end_talking(self) -> Any:
        """Whether the microphone now holds speech that is not echo. A bool, or one for each microphone.

        It turns true after about 0.1 s of speech, and false about 0.4 s after the last. It needs `suppress=True`.
        """
        if not self.suppress:
            raise AttributeError("near_end_talking needs suppress=True")
        talking = [runner.process.near_end_talking() for runner in self._runners()]
        return talking[0] if len(talking) == 1 else np.array(talking)

    @property
    def parameter_count(self) -> int:
        """How many real numbers describe the model."""
        curves = sum(runner.process.playback.speakers.slopes.size for runner in self._runners())
        return self._opened().runner.size + (curves if self.activation else 0)

    def duplex(self, playback_rate: float | None = None, channels: int = 1) -> Duplex:
        """For playback that comes apart from the microphone, in pieces of any size and at its own rate.

        Call the result's `play` with all that is handed to the loudspeaker, and its `clean` with each piece from
        the microphone. While nothing is queued, the loudspeaker is taken to be silent.

        Args:
            playback_rate: By default, the microphone's.
            channels: Of the playback.
        """
        playback_rate = self.rate if playback_rate is None else playback_rate
        check_number("playback_rate", playback_rate, LOWEST_RATE, HIGHEST_RATE, "[]")
        check_count("channels", channels, 1, MOST_PATHS)
        return Duplex(self.adapt, self.rate, playback_rate, channels)

    def freeze(self) -> FrozenModel:
        """The response to small signals."""
        return replace(super().freeze(), rate=self.rate)

    def _stages(self) -> list[Stage]:
        """The taps follow a bulk delay, which the strongest echo gives away."""
        taps, echo = np.array(self.weights, ndmin=3), np.ravel(self.echo_delay)[0]
        first_lag = round(echo * self.rate) - int(abs(taps[0, 0]).argmax()) if np.isfinite(echo) else self.delay
        return [Taps(taps, -taps.sum(2) @ self._runners()[0].offset(), first_lag)]

    def _runners(self) -> list[Any]:
        return each_output(self._opened().runner)

    def _check(self) -> None:
        check_number("rate", self.rate, LOWEST_RATE, HIGHEST_RATE, "[]")
        check_number("tail", self.tail, *TAILS, "[]")
        check_choice("activation", self.activation, ("hinges", None))
        check_flag("suppress", self.suppress)
        check_flag("low_latency", self.low_latency)
        check_count("delay", self.delay, -int(EARLIEST * self.rate), int(LATEST * self.rate))

    def _build(self, layout: Layout) -> Runner:
        check_count("references x microphones", layout.inputs * layout.outputs, 1, MOST_PATHS)
        longest = int(LONGEST_DELAY * self.rate + max(-self.delay, 0))
        settings = layout.inputs, self._timing, self.tail, longest, self.activation is not None
        return banked([EchoRunner(canceller(*settings, index)) for index in range(layout.outputs)])

    def _frozen(self, runner: Runner, layout: Layout) -> Runner:
        return banked([for_predicting(each) for each in each_output(super()._frozen(runner, layout))])

    def _import(self, contents: dict[str, Any]) -> None:
        super()._import(contents)
        if contents.get("version") in (1, 2):  # its stream goes on with the latency that it had
            self.__dict__["low_latency"] = False

    def _upgraded(self, state: State, version: int, layout: Layout) -> State:
        runner, old = self._build(layout), state["learned"]
        migrate = from_format_1 if version == 1 else from_format_2
        for index, each in enumerate(each_output(runner)):
            migrate(old[f"output {index}"] if layout.outputs > 1 else old, each)
            each.process.status["has_microphone"] = state["adapting"]
        return {**state, "learned": runner.state()}

    def _shape_history(self, history: Array, layout: Layout) -> Array:
        paths = layout.outputs, layout.inputs
        if paths == (1, 1):
            return history
        return history.reshape(len(history), *paths, history.shape[1] // math.prod(paths))


def _squeezed(paths: Array) -> Any:
    return paths[0, 0] if paths.shape[:2] == (1, 1) else paths
