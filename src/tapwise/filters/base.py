"""The contract that every filter keeps."""

import copy
import dataclasses
import os
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from tapwise.engine.arrays import Array, State
from tapwise.engine.checks import check_count
from tapwise.engine.settings import Settings
from tapwise.filters import model_file
from tapwise.filters.alignment import overlap
from tapwise.filters.runner import ALWAYS, Runner
from tapwise.filters.signals import (
    MOST_CHANNELS,
    PRECISIONS,
    Layout,
    block,
    channels,
    check_finite,
    learning_mask,
    numbers,
    precision,
)
from tapwise.filters.stream import Stream

FINDINGS = ("identification", "evidence", "curve_ranges")  # entries of `about` that hold for one set of weights
LONGEST_DELAY = 1 << 22
LARGEST_HISTORY = 1 << 30  # numbers


class Result(NamedTuple):
    """The output and `d - output`, each formed before learning from its sample."""

    output: Any
    error: Any


class ResultWithHistory(NamedTuple):
    output: Any
    error: Any
    history: Array  # the weights after each `history`-th sample of the stream, along the first axis


class Traits(NamedTuple):
    """What a filter can do. What it cannot do, it refuses by name."""

    complex: bool = True
    channels: bool = True
    scale_free: bool = True
    batch_fit: bool = True


class Filter(Settings):
    """An adaptive filter.

    Signals are scalars, (samples,) or (samples, channels), with the input first. The first call fixes
    the channels, the precision and whether they are complex. Any split of a stream into calls gives the
    same result. Bad input raises ValueError and leaves the filter as it was.
    """

    tunable: ClassVar[tuple[str, ...]] = ()  # settings that may be assigned to in mid-stream
    delay: int = 0
    about: dict[str, Any]  # JSON values of the user's own, which are saved with the model

    # What a kind of filter supplies.

    @property
    def traits(self) -> Traits:
        raise NotImplementedError

    def _check(self) -> None:
        """Refuse impossible settings."""
        raise NotImplementedError

    def _build(self, layout: Layout) -> Runner:
        raise NotImplementedError

    def _fit(self, x: Array, d: Array, layout: Layout) -> Runner:
        """A runner fitted to an aligned record, whose delay lines are at the record's end."""
        raise NotImplementedError

    def _layout(self, x: Array, d: Array | None) -> Layout:
        """The layout that a first call asks for."""
        if d is None:
            return Layout(precision(x), channels(x), 1, True)
        return Layout(precision(x, d), channels(x), channels(d), d.ndim < 2)

    def _frozen(self, runner: Runner, layout: Layout) -> Runner:
        """A copy that need only `rest` and `filter`."""
        twin = self._build(layout)
        twin.expect(runner.state())
        model_file.restore(twin.state(), runner.state())
        return twin

    def _shape_history(self, history: Array, layout: Layout) -> Array:
        return history

    def _advice(self) -> str:
        return "lower step"

    # What every filter offers.

    def __post_init__(self) -> None:
        check_count("delay", self.delay, -LONGEST_DELAY, LONGEST_DELAY)
        self._check()
        self.about = {}
        self._stream: Stream | None = None

    @property
    def latency(self) -> int:
        """How many samples late the results of `adapt` and `filter` are."""
        return max(-self.delay, 0)

    @property
    def samples(self) -> int:
        """How many samples the filter has consumed."""
        return self._stream.runner.samples if self._stream else 0

    def adapt(self, x: ArrayLike, d: ArrayLike, *, learn: ArrayLike | None = None, history: int = 0) -> Any:
        """Learn to predict `d` from `x`, sample by sample.

        Args:
            learn: False, or a mask with an entry for each sample; the filter learns only where it is True.
            history: Also return the weights after every so many samples.

        Returns:
            A `Result`, with `output` and `error` in the shape of `d`. When cancelling, `error` is the
            cleaned signal.

        Raises:
            DivergenceError: The error ran away. The weights are still finite.
        """
        stream = self._stream
        if stream and learn is None and not history and (quick := stream.adapt_quickly(x, d)):
            if self.about:
                self._forget_findings()
            return _new_tuple(Result, quick)
        shape = np.shape(d := numbers("d", d))
        stream, x, d = self._admit(numbers("x", x), d)
        mask = ALWAYS if learn is None else learning_mask(learn, len(x))
        check_count("history", history, 0, 1 << 62)
        if history and len(x) // history * stream.runner.size > LARGEST_HISTORY:
            raise ValueError(f"history={history} would keep over {LARGEST_HISTORY:,} numbers: raise it")
        self._keep(stream, len(x))
        self._forget_findings()
        y, e, trace = stream.adapt(x, d, mask, int(history))
        output, error = y.reshape(shape)[()], e.reshape(shape)[()]
        if history:
            return ResultWithHistory(output, error, self._shape_history(trace, stream.layout))
        return Result(output, error)

    def filter(self, x: ArrayLike) -> Any:
        """Continue the stream without learning, and return the output."""
        signal = numbers("x", x)
        stream, x, _ = self._admit(signal, None)
        self._keep(stream, len(x))
        return stream.shaped(stream.filter(x), signal.ndim)

    def flush(self) -> Any:
        """End the recording and return its last `latency` results, in the form of the call before."""
        stream = self._opened()
        adapting = bool(stream.adapting)
        y, e = (stream.shaped(result, 1) for result in stream.flush(self.latency))
        return Result(y, e) if adapting else y

    def predict(self, x: ArrayLike) -> Any:
        """The response to `x` from rest, aligned with the target and as long. The filter is untouched."""
        signal = numbers("x", x)
        stream, x, _ = self._admit(signal, None)
        twin = Stream(self._frozen(stream.runner, stream.layout), stream.layout, self.delay, self._advice())
        twin.rest()
        y = twin.filter(x)
        if self.latency:
            y = np.concatenate([y, twin.flush(self.latency)[0]])[self.latency :]
        return stream.shaped(y, signal.ndim)

    def fit(self, x: ArrayLike, d: ArrayLike) -> Self:
        """Replace the weights by the least-squares fit to a whole record. `adapt` can go on from its end."""
        if not self.traits.batch_fit:
            raise ValueError(f"{type(self).__name__} has no batch fit: use adapt")
        return self._fit_by(self._fit, x, d)

    def _fit_by(self, method: Callable[[Array, Array, Layout], Runner], x: ArrayLike, d: ArrayLike) -> Self:
        old, x, d = self._admit(numbers("x", x), numbers("d", d))
        stream = Stream(method(*overlap(x, d, self.delay), old.layout), old.layout, self.delay, self._advice())
        stream.skip_to_end(x, d)
        self._stream = stream
        self._forget_findings()
        return self

    def restart(self) -> None:
        """Bring the delay lines to rest, for a new recording. What was learned is kept."""
        if self._stream:
            self._stream.rest()

    def reset(self) -> None:
        """Forget everything but the settings."""
        self._stream = None
        self._forget_findings()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a JSON file from which `load` resumes. An existing file is replaced whole or not at all."""
        model_file.write(path, self._export())

    # The machinery.

    def _admit(self, x: Array, d: Array | None) -> tuple[Stream, Array, Array]:
        """Check a call's signals, changing nothing."""
        if d is not None and (lengths := (len(np.atleast_1d(x)), len(np.atleast_1d(d))))[0] != lengths[1]:
            raise ValueError(f"x has {lengths[0]} samples but d has {lengths[1]}")
        stream = self._stream or self._open(self._layout(x, d))
        layout = stream.layout
        x = block("x", x, layout.dtype, layout.inputs)
        d = x[:0] if d is None else block("d", d, layout.dtype, layout.outputs)
        check_finite(x, d)
        return stream, x, d

    def _forget_findings(self) -> None:
        for name in FINDINGS:
            self.about.pop(name, None)

    def _keep(self, stream: Stream, samples: int) -> None:
        if samples and stream is not self._stream:  # an empty call fixes nothing
            self._stream = stream

    def _open(self, layout: Layout) -> Stream:
        name = type(self).__name__
        if layout.dtype.kind == "c" and not self.traits.complex:
            raise ValueError(f"{name} does not take complex signals")
        if max(layout.inputs, layout.outputs) > 1 and not self.traits.channels:
            raise ValueError(f"{name} does not take several channels")
        check_count("delay x channels", abs(self.delay) * max(layout.inputs, layout.outputs), 0, 16 * LONGEST_DELAY)
        return Stream(self._build(layout), layout, self.delay, self._advice())

    def _opened(self) -> Stream:
        """The stream, or before the first call a stand-in."""
        return self._stream or self._open(self._layout(np.zeros(0), None))

    def __setattr__(self, name: str, value: Any) -> None:
        if "_stream" in self.__dict__ and name in self.settings():
            if name not in self.tunable:
                raise AttributeError(f"{name} is fixed when a {type(self).__name__} is made")
            changed = {**self._export(), "filter": dataclasses.replace(self, **{name: value})}  # type: ignore[type-var]
            try:
                self.__dict__.update(_revive(changed).__dict__)
            except KeyError as error:
                raise ValueError(f"{name}={value!r} cannot take over in mid-stream") from error
        elif "_stream" in self.__dict__ and name != "about" and not name.startswith("_"):
            tunable = ", ".join(self.tunable) or "nothing"
            raise AttributeError(f"{type(self).__name__} has no {name}; it can change {tunable}")
        else:
            self.__dict__[name] = value

    def _export(self) -> dict[str, Any]:
        contents: dict[str, Any] = {"filter": dataclasses.replace(self), "about": copy.deepcopy(self.about)}  # type: ignore[type-var]
        if self._stream:
            layout = self._stream.layout
            contents["layout"] = {**layout._asdict(), "dtype": layout.dtype.name}
            contents["state"] = model_file.snapshot(self._stream.state())
        return contents

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return _unpickle, (type(self), self.settings(), {**self._export(), "filter": None})


_new_tuple = tuple.__new__  # skips a NamedTuple's slow constructor


def _revive(contents: dict[str, Any]) -> Filter:
    revived = contents["filter"]
    if not isinstance(revived, Filter):
        raise ValueError("it holds no filter")
    revived.about = dict(contents["about"])
    if "layout" in contents:
        layout = contents["layout"]
        for name in ("inputs", "outputs"):
            check_count(name, layout[name], 1, MOST_CHANNELS)
        dtype = PRECISIONS[np.dtype(layout["dtype"])]
        stream = revived._open(Layout(dtype, layout["inputs"], layout["outputs"], bool(layout["flat"])))
        saved: State = contents["state"]
        stream.runner.expect(saved["learned"])
        model_file.restore(stream.state(), saved)
        stream.runner.verify()
        revived._stream = stream
    return revived


def _unpickle(kind: type[Filter], settings: dict[str, Any], contents: dict[str, Any]) -> Filter:
    return _revive({**contents, "filter": kind(**settings)})


def load(path: str | os.PathLike[str]) -> Any:
    """The filter that `save` wrote, ready to go on where it was. Nothing in the file is imported or run."""
    contents = model_file.read(path)
    try:
        return _revive({**model_file.decode({**contents, "about": None}), "about": contents["about"]})
    except KeyError as error:
        raise ValueError(f"cannot load {path}: it lacks {error}") from error
    except (ValueError, TypeError, AttributeError, NotImplementedError, OverflowError, RecursionError) as error:
        raise ValueError(f"cannot load {path}: {error}") from error
