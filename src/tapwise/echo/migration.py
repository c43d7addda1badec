"""The state of a canceller that an earlier release saved, in the present form.

Both earlier formats had the timing that `low_latency=False` gives, and searched half as many delays.

Format 1 had two whole rooms, slow and fast, with partitions of one block and frames of two. Their taps
carry over exactly. Variances are averaged into the longer partitions, and running sums start afresh.

Its partitions were truncated in turn, so each also had some small taps that wrapped round the frame. They make
no filter, and the canceller goes on without them. But they were part of its predictions, so `predict` adds
their response until the canceller next learns.
"""

import numpy as np

from tapwise.echo.canceller import Canceller
from tapwise.echo.comparison import BACKUP, MAIN, MICROPHONE, SHADOW
from tapwise.echo.loudspeakers import Loudspeakers
from tapwise.echo.microphone import RECORDED
from tapwise.echo.room import PARTITION, taps_of, weights_of
from tapwise.echo.rooms import MOST_LOOKS
from tapwise.echo.runner import EchoRunner
from tapwise.echo.search import MEMORY, Search
from tapwise.echo.suppressor import Suppressor
from tapwise.engine.arrays import Array, State
from tapwise.engine.fourier import fourier
from tapwise.runtime.model_file import restore
from tapwise.runtime.runner import Runner

_SLOW, _FAST, _NEITHER = range(3)
_LEAN = 0.8  # the fast room was used while it left less than this share of what the slow one left


def from_format_1(old: State, runner: EchoRunner) -> None:
    """Fill a new runner from one microphone's saved state."""
    canceller = runner.process
    playback, microphone, search = canceller.playback, canceller.microphone, canceller.search
    carried = {name: playback._state()[name] for name in ("curves", "delay", "offsets")}
    restore({"playback": carried, "clock": canceller.clock._state()}, old)
    _search(old["search"] | {"last_lags": old["search"]["sightings"], "blocks": old["search"]["listened"]}, search)
    _fill_end(playback.history._state(), old["playback"]["inputs"])
    _fill_end(microphone.history._state(), old["microphone"])
    microphone.extremes[:] = microphone.status["peak"] = abs(microphone.history.samples[RECORDED]).max()
    canceller.results[:], canceller.located[:] = old["mixer"]["results"], old["placed"]
    canceller.backup_offsets[:] = old["kept_offsets"]
    canceller.recovery.candidate[:] = old["candidate"]
    for name in ("blocks", "replay"):
        canceller.status[name] = old[name]
    canceller.status["unmasked"] = min(old["trusted"], old["samples"])
    microphone.bias.means[:] = old["offset"]
    canceller.status["moved"] = canceller.status["listening"] = True  # the frames are formed again from the history
    canceller.mixer.status["last"] = old["mixer"]["memory"]
    canceller.mixer.status["gain"] = np.asarray(old["mixer"]["chosen"]) != _NEITHER
    for name in ("samples", "filled"):
        canceller.progress[name] = old[name]
    runner.wrapped_taps = _rooms(old["rooms"], canceller)


def from_format_2(old: State, runner: EchoRunner) -> None:
    """Likewise."""
    canceller, new = runner.process, runner.state()
    playback, microphone = old["playback"], old["microphone"]
    if old["suspended"]:  # the newest block was taken in but not finished, so it is taken in again
        playback["inputs"] = np.roll(playback["inputs"], canceller.block, axis=1)
        microphone["history"] = np.roll(microphone["history"], canceller.block, axis=1)
    _fill_end(new["playback"]["inputs"], playback["inputs"])
    playback |= {name: new["playback"][name] for name in ("inputs", "biases")}
    weight = microphone["offset_weight"] * canceller.block
    microphone["bias"] = {"means": [microphone["offset"]], "weights": [weight], "levels": [0.0], "errors": [0.0]}
    old["rooms"]["attempts"] = 0
    _search(old["search"], canceller.search)
    old["search"] = new["search"]
    if canceller.suppressing:
        _suppressor(old["suppressor"], canceller.suppressor)
    runner.expect(old)
    restore(runner.state(), old)


def _search(old: State, search: Search) -> None:
    lags = np.arange(len(search.chance)) // search.phases.channels
    chance = (1 - MEMORY ** (2 * np.maximum(old["blocks"] - lags, 0))) / (1 - MEMORY**2)
    chance[len(old["cross"]) :] = 0
    longer = {name: _extended(old[name], len(chance)) for name in ("phases", "cross")}
    restore(search._state(), old | longer | {"chance": chance})


def _suppressor(old: State, suppressor: Suppressor) -> None:
    old["frames"], old["last"] = np.pad(old["frames"], ((0, 0), (1, 0))), [0.0]
    old["tail"] = old["tail"] - suppressor.emphasis * np.append(0, old["tail"][:-1])
    old["residual"]["peak"] = 0.0
    resemblance, lags = old["residual"]["resemblance"], suppressor.residual.resemblance.harmonics.size
    for name in ("references", "products", "harmonics"):
        resemblance[name] = _extended(resemblance[name], lags)
    for name in ("means", "squares"):  # whose last row is the error's
        resemblance[name] = np.vstack([_extended(resemblance[name][:-1], lags), resemblance[name][-1]])


def _extended(rows: Array, count: int) -> Array:
    return np.concatenate([rows, np.zeros((count - len(rows), *np.shape(rows)[1:]))])


def _rooms(old: State, canceller: Canceller) -> Array:
    """Returns the frames of wrapped taps."""
    rooms, block, channels = canceller.rooms, canceller.block, canceller.located.size
    transform, recent = fourier(block, float), old["recent"]

    def carry(weights: Array, variance: Array, old_weights: Array, old_variance: Array) -> None:
        taps = taps_of(np.asarray(old_weights), channels, transform)
        missing = weights.size // (2 * channels) - taps.shape[1]
        weights[:] = weights_of(np.pad(taps, ((0, 0), (0, missing))), canceller.transform)
        each = np.reshape(old_variance, (-1, channels, block))
        summed = np.add.reduceat(each, np.arange(0, len(each), PARTITION)).reshape(-1, block)
        by_frequency = summed[:, np.argsort(abs(transform._frequencies()))]
        variance[:, np.argsort(abs(canceller.transform._frequencies()))] = by_frequency.repeat(PARTITION, axis=1)

    best, weights = _FAST if recent[_FAST] < _LEAN * recent[_SLOW] else _SLOW, np.array(old["slow"]["weights"])
    if best == _FAST:  # it had only the first partitions to itself
        weights[: len(old["fast"]["weights"])] = old["fast"]["weights"]
    carry(rooms.main.weights, rooms.main.variance, weights, old["slow"]["variance"])
    carry(rooms.backup_weights, rooms.backup_variance, old["kept_weights"], old["kept_variance"])
    rooms.shadow.variance[:] = rooms.main.variance[: len(rooms.shadow.variance)]

    usual = rooms.comparison.usual  # the energies were plain sums over a block, which these match for white signals
    usual[[MAIN, SHADOW, BACKUP]], usual[MICROPHONE] = old["usual"][best], old["usual"][_NEITHER]
    now = rooms.status
    now["engaged"] = old["engaged"] and recent[best] < recent[_NEITHER]
    now["path_gain"], now["backed_up"], now["lost"] = old["gain"], old["kept_gain"] > 0, old["lost"]
    now["looks"] = min(old["looks"], MOST_LOOKS)
    return transform._frames(weights) * (np.arange(2 * block) >= block) * now["engaged"]


def _fill_end(history: Array, samples: Array) -> None:
    history[:, -np.shape(samples)[1] :] = samples


class WithWrappedTaps(Runner):
    """A runner for `predict`, which starts from rest."""

    def __init__(self, inner: EchoRunner) -> None:
        self.inner, self.cost, self.size, self.samples = inner, inner.cost, inner.size, 0
        self.x = np.zeros((0, inner.process.located.size))

    def rest(self) -> None:
        self.inner.rest()

    def filter(self, x: Array, y: Array) -> None:
        self.inner.filter(x, y)
        self.x = np.concatenate([self.x, x])
        if len(x):
            y[:, 0] += self._response()[len(self.x) - len(x) : len(self.x)]

    def _response(self) -> Array:
        from scipy.signal import fftconvolve, lfilter

        playback, block, channels = self.inner.process.playback, self.inner.process.block, self.x.shape[1]
        blocks = len(self.x) // block + 1
        playback.set_fraction()
        echo = np.zeros((blocks, block))
        for index, taps in enumerate(self.inner.wrapped_taps):
            age, channel = divmod(index, channels)
            late = (age + 2) * block + int(playback.delay[0]) + playback.offsets[channel]
            x = np.pad(_distorted(playback.speakers, channel, self.x[:, channel]), (late, block))
            played = lfilter(playback.interpolator[::-1], 1, x)[: (blocks + 1) * block].reshape(-1, block)
            full = fftconvolve(np.hstack([played[:-1], played[1:]]), np.append(taps, 0)[None], axes=1)
            echo += full[:, block : 2 * block] - full[:, 3 * block :]  # what wraps round changes sign
        return lfilter([1], [1, -playback.emphasis], echo.ravel())


def _distorted(speakers: Loudspeakers, channel: int, x: Array) -> Array:
    hinges = zip(speakers.slopes[channel], speakers.knots[channel], strict=True)
    return np.sum([slope * (x - x.clip(-knot, knot)) for slope, knot in hinges], axis=0)


def for_predicting(runner: EchoRunner) -> Runner:
    return WithWrappedTaps(runner) if runner.wrapped_taps.size else runner
