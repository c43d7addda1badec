"""The contract that every filter keeps."""

import copy
import dataclasses
import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeAlias, cast, overload

import numpy as np
from numpy.typing import ArrayLike

from tapwise.engine.arrays import Array, State, double
from tapwise.engine.checks import check_count
from tapwise.engine.masks import ALWAYS
from tapwise.filters.results import DivergenceError, Result, ResultWithHistory, Traits
from tapwise.fitting.records import Record
from tapwise.model.findings import Findings, decoded, encoded
from tapwise.model.forecast import Forecast, Observer, error_evidence, free_run
from tapwise.model.frames import by_name, is_labelled, labelled_like
from tapwise.model.frozen import FrozenModel
from tapwise.model.labels import kept_names, kept_rate
from tapwise.model.playback import response
from tapwise.model.ranges import warn_of_range
from tapwise.model.stages import LONGEST_DELAY, Chain, Stage
from tapwise.runtime import model_file, storage, tuning
from tapwise.runtime.repetition import Repeater
from tapwise.runtime.runner import Diverged, Runner
from tapwise.runtime.stream import Stream
from tapwise.runtime.tables import adapt_by_name, taking_tables
from tapwise.signals.checks import (
    Layout,
    channels,
    each_record,
    given_records,
    learning_mask,
    measured_targets,
    numbers,
    precision,
)
from tapwise.through.loop import Loop
from tapwise.through.migration import upgraded_loop
from tapwise.through.plant import FrozenPlant, Plant
from tapwise.through.settings import plant_of

if TYPE_CHECKING:
    from scipy.signal import StateSpace

LARGEST_HISTORY = 1 << 30  # numbers

Pairs = Iterable[tuple[ArrayLike, ArrayLike]]  # an input and a target for each record


class Filter(storage.Stored):
    """An adaptive filter.

    Signals are scalars, (samples,) or (samples, channels), with the input first. The first call fixes
    the channels, the precision and whether they are complex. Any split of a stream into calls gives the
    same result. Bad input raises ValueError and leaves the filter as it was.

    A filter that learns from a DataFrame finds its columns by name from then on, and a time index gives its rate.
    """

    tunable: ClassVar[tuple[str, ...]] = ()  # settings that may be assigned to in mid-stream
    delay: int = 0
    _plant: Plant | None = None  # behind which the error is taken
    _range_warned = False  # a stream warns once
    labels: dict[str, Any]  # the names of the signals and their rate in hertz, where known: "input", "target", "rate"
    findings: Findings  # what tapwise has found out about these weights, as `tapwise.model.findings` explains
    _fitted = False  # whether the weights are a fit's, and owe nothing to the rule

    # What a kind of filter supplies.

    @property
    def traits(self) -> Traits:
        raise NotImplementedError

    def _check(self) -> None:
        """Refuse impossible settings."""
        raise NotImplementedError

    def _build(self, layout: Layout) -> Runner:
        raise NotImplementedError

    @property
    def weights(self) -> Any:
        """A copy of what has been learned, in a shape that each kind of filter describes."""
        raise NotImplementedError

    @property
    def parameter_count(self) -> int:
        """How many real numbers describe the model."""
        stream = self._opened()
        return stream.runner.size * (2 if stream.layout.dtype.kind == "c" else 1)

    @property
    def input_range(self) -> Array | None:
        """The least and greatest input that a nonlinear model learned from, (2, inputs), or None. They are
        amplitudes for complex signals. Beyond them a curve is a guess."""
        return None

    def _stages(self) -> list[Stage]:
        raise ValueError(f"a {type(self).__name__} cannot be frozen: it does not say what stages it is made of")

    def _fit(self, records: list[Record], layout: Layout) -> Runner:
        """A runner fitted to aligned records, whose state is that at the end of the last."""
        raise NotImplementedError

    def _found_by_fit(self, records: list[Record]) -> Findings:
        """What is worth keeping of the aligned records that it has just been fitted to."""
        return {}

    def _upgraded(self, state: State, version: int, layout: Layout) -> State:
        """A state that was saved in an earlier format, in the present one."""
        return state

    def _layout(self, x: Array, d: Array | None) -> Layout:
        """The layout that a first call asks for."""
        if d is None:
            layout = Layout(precision(x), channels(x), 1, True)
        else:
            layout = Layout(precision(x, d), channels(x), channels(d), d.ndim < 2)
        return self._plant.driven_by(layout) if self._plant else layout

    def _frozen(self, runner: Runner, layout: Layout) -> Runner:
        """A copy that need only `rest` and `filter`. `predict` runs it if the stages are not the whole model."""
        twin = self._build(layout)
        twin.expect(runner.state())
        model_file.restore(twin.state(), runner.state())
        return twin

    def _shape_history(self, history: Array, layout: Layout) -> Array:
        return history

    def _advice(self) -> str:
        return "lower step"

    def _retune(self, name: str, value: Any) -> None:
        """Change a `tunable` setting in mid-stream."""
        tuning.rebuild(self, name, value)

    # What every filter offers.

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.__repr__ = cls.__repr__  # type: ignore[method-assign]  # or `dataclass` would write its own
        if "fit" in vars(cls):
            cls.fit = taking_tables(cls.fit)  # type: ignore[method-assign]

    def __repr__(self) -> str:
        if self._fitted and self._freezable:
            model = self.freeze()
            return f"<{model.kind}: {model.structure}, {model.parameter_count:,} parameters>"
        return f"{type(self).__qualname__}({', '.join(f'{name}={value!r}' for name, value in self.settings().items())})"

    def _repr_html_(self) -> str | None:
        """In a notebook, a filter that has learned shows its table and figure."""
        from tapwise.report.notebook import view_html
        from tapwise.report.view import View

        return view_html(View.of(self.freeze())) if self.samples and self._freezable else None

    def __post_init__(self) -> None:
        check_count("delay", self.delay, -LONGEST_DELAY, LONGEST_DELAY)
        self._check()
        if getattr(self, "through", None) is not None:
            self._plant = plant_of(self)
        self.about, self.labels, self.findings = {}, {}, {}
        self._stream: Stream | None = None

    @property
    def latency(self) -> int:
        """How many samples late the results of `adapt` and `filter` are."""
        return max(-self.delay, 0)

    @property
    def samples(self) -> int:
        """How many samples the filter has consumed."""
        return self._stream.runner.samples if self._stream else 0

    @property
    def layout(self) -> Layout | None:
        """The precision and the numbers of inputs and outputs, once a call has fixed them."""
        return self._stream.layout if self._stream else None

    @overload
    def adapt(  # type: ignore[overload-overlap]
        self, x: ArrayLike, d: ArrayLike, *, learn: ArrayLike | None = None, history: Literal[0] = 0
    ) -> Result: ...
    @overload
    def adapt(
        self, x: ArrayLike, d: ArrayLike, *, learn: ArrayLike | None = None, history: int
    ) -> ResultWithHistory: ...

    def adapt(self, x: ArrayLike, d: ArrayLike, *, learn: ArrayLike | None = None, history: int = 0) -> Any:
        """Learn to predict `d` from `x`, sample by sample.

        Args:
            learn: False, or a mask with an entry for each sample; the filter learns only where it is True.
            history: Also return the weights after every so many samples.

        Returns:
            A `Result`, with `output` and `error` in the shape of `d`. When cancelling, `error` is the
            cleaned signal. With `through`, `output` is the plant's drive, and `error` is `d` less its response.

        Raises:
            DivergenceError: The error ran away. The weights are still finite.
        """
        stream = self._stream
        try:
            if stream and learn is None and not history and (quick := stream.adapt_quickly(x, d)):
                if self._fitted or self.findings:
                    self._forget_findings()
                return _new_tuple(Result, quick)
            if is_labelled(x) or is_labelled(d):
                return adapt_by_name(self, x, d, learn, history)
            return self._adapt_arrays(x, d, learn, history)
        except Diverged:
            raise self._divergence() from None

    def _adapt_arrays(self, x: ArrayLike, d: ArrayLike, learn: ArrayLike | None, history: int) -> Any:
        shape = np.shape(d := numbers("d", d))
        stream, x, d = self._admit(numbers("x", x), d)
        mask = ALWAYS if learn is None else learning_mask(learn, len(x))
        check_count("history", history, 0, 1 << 62)
        if history and len(x) // history * stream.runner.size > LARGEST_HISTORY:
            raise ValueError(f"history={history} would keep over {LARGEST_HISTORY:,} numbers: raise it")
        self._keep(stream, len(x))
        self._forget_findings()
        y, e, trace = stream.adapt(x, d, mask, int(history))
        output = y.reshape(shape)[()] if y.shape == e.shape else stream.shaped(y, len(shape))
        error = e.reshape(shape)[()]
        if history:
            return ResultWithHistory(output, error, self._shape_history(trace, stream.layout))
        return Result(output, error)

    def filter(self, x: ArrayLike) -> Array:
        """Continue the stream without learning, and return the output."""
        signal = numbers("x", x if type(x) is np.ndarray else by_name(x, self.labels, "input"))
        stream, x, _ = self._admit(signal, None)
        self._keep(stream, len(x))
        self._range_warned = self._range_warned or self._warn_of_range(x)
        return stream.shaped(stream.filter(x), signal.ndim)

    def control(self, x: ArrayLike, error: ArrayLike | None = None) -> Array:
        """For a real plant, of which only the error is heard: learn from that, and return the next drive.

        Args:
            x: The next sample or block of the input.
            error: What was measured during the last call's drive, and so as long as it: the target less the real
                plant's response. None learns nothing. In the first call it only sets the precision.
        """
        if not self._plant:
            raise ValueError("control needs a model of the plant: use a filter that takes through=")
        if self.delay < 0:
            raise ValueError("control cannot look ahead: delay must not be negative")
        signal, heard = numbers("x", x), None if error is None else numbers("error", error)
        stream = self._stream or self._open(self._layout(signal, heard))
        inputs, loop = stream.checked(signal, None)[0], cast(Loop, stream.runner)
        heard = None if heard is None else loop.checked_error(heard)
        self._keep(stream, len(inputs))
        self._forget_findings()
        try:
            loop.hear(heard)
        except Diverged:
            raise self._divergence() from None
        return stream.shaped(loop.drive(stream.delayed(inputs)), signal.ndim)

    def flush(self) -> Any:
        """End the recording and return its last `latency` results, as a `Result` if the call before was `adapt`."""
        stream = self._opened()
        adapting = bool(stream.adapting)
        y, e = (stream.shaped(result, 1) for result in stream.flush(self.latency))
        return Result(y, e) if adapting else y

    def predict(self, x: ArrayLike, *, measured: ArrayLike | None = None) -> Array:
        """The response to `x` from rest, aligned with the target and as long. The filter is untouched.

        For a pandas Series or DataFrame it is one too, with the same index and the target's names.

        Args:
            measured: The first few targets. A model with poles starts in the state that explains them. Other
                models have no state but their past input, and start from rest as usual. NaN is unknown.
        """
        signal = numbers("x", by_name(x, self.labels, "input"))
        stream, inputs, _ = self._admit(signal, None)
        if measured is not None:
            measured = measured_targets(by_name(measured, self.labels, "target"), inputs, stream.layout.outputs)
        self._warn_of_range(inputs)
        y = self._response(stream, inputs, measured)
        return labelled_like(x, stream.shaped(y, signal.ndim), self._output_labels)

    def forecast(self, x: ArrayLike, d: ArrayLike | None = None, *, ahead: int = 1, level: float = 0.9) -> Forecast:
        """Predict each sample from the input up to it, and from the targets that are at least `ahead` samples older.

        It needs the record of its errors that `identify` or `calibrate` leaves with a model. The filter is untouched.

        Args:
            d: The measured targets. It may hold NaN, be shorter than `x`, or be left out for a free run.
            level: The share of the measured targets, noise included, that the band should hold.

        Returns:
            A `Forecast`, whose `mean`, `low` and `high` are each as long as `x`.
        """
        return self.freeze().forecast(x, d, ahead=ahead, level=level)

    def observer(self, x: ArrayLike | None = None, d: ArrayLike | None = None, *, level: float = 0.9) -> Observer:
        """`forecast` for a live stream, with a test for a change of the plant.

        Args:
            x, d: The stream so far, from which a model with poles finds its state. Without them it starts at rest.
        """
        return self.freeze().observer(x, d, level=level)

    def calibrate(self, x: ArrayLike, d: ArrayLike) -> Self:
        """Keep a record of the errors on signals that it has not learned from, for `forecast`. d may hold NaN."""
        model = self.freeze()
        inputs = model._checked(x)[1]
        self.findings["errors"] = error_evidence([free_run(model, inputs, model._targets(d, inputs, "d"))])
        return self

    def fit(self, x: ArrayLike | None = None, d: ArrayLike | None = None, *, records: Pairs | None = None) -> Self:
        """Replace the weights by the least-squares fit to a whole record. `adapt` can go on from its end.

        Args:
            x, d: The input and the target.
            records: Instead of those, a list of pairs (x, d) from separate experiments, each with its own start.
        """
        return self._fit_by(self._fit, given_records(x, d, records))

    if not TYPE_CHECKING:  # which keeps the signature
        fit = taking_tables(fit)

    def restart(self) -> None:
        """Bring the delay lines to rest, for a new recording. What was learned is kept."""
        if self._stream:
            self._stream.rest()

    def reset(self) -> None:
        """Forget everything but the settings."""
        self._stream = None
        self._forget_findings()

    def freeze(self) -> FrozenModel:
        """A copy of the model as plain stages in the signals' units."""
        stream = self._opened()
        return FrozenModel(
            **vars(self._chain(stream)),
            origin=dataclasses.replace(self),  # type: ignore[type-var]
            parameter_count=self.parameter_count,
            samples=self.samples,
            latency=self.latency,
            input_range=self.input_range,
            rate=kept_rate(self.labels),
            inputs=kept_names(self.labels, "input"),
            targets=kept_names(self._output_labels, "target"),
            fitted=self._fitted,
            flat=stream.layout.flat,
            findings=copy.deepcopy(self.findings),
        )

    def linearise(
        self, at: ArrayLike | Literal["typical"] | None = None, *, latency: int | None = None, rate: float | None = None
    ) -> "StateSpace":
        """The response to small signals, delay included, as a discrete `scipy.signal.StateSpace`.

        It maps changes of the input to changes of the output. Each complex channel becomes two, I before Q.

        Args:
            at: The operating point: a constant input, or one for each channel. By default, rest.
                "typical" gives the linear model that is nearest over the record that `identify` was given.
            latency: Samples by which to delay the response. A model that looks ahead needs that many to be
                causal. By default it gets them, with a warning that says how many.
            rate: In hertz, if not the model's own. `dt` is its inverse, or True where neither is known.

        >>> import tapwise as tw
        >>> system = tw.NLMS(2, delay=1, initial_weights=[1, 0.5]).linearise(rate=100)
        >>> system.dt, system.impulse(n=4)[1][0].ravel()
        (0.01, array([0. , 1. , 0.5, 0. ]))
        """
        return self.freeze().linearise(at, latency=latency, rate=rate)

    def in_double_precision(self) -> Self:
        """A copy that goes on with float64 or complex128 signals."""
        contents = self._export()
        if self.layout:
            contents["layout"]["dtype"] = double(self.layout.dtype).name
        return storage.revived(contents)

    def repeater(self, x: ArrayLike, d: ArrayLike) -> Repeater:
        """Runs trials on signals like these, each from the present state, for `ensemble`. The filter is untouched."""

        def opened_copy() -> Stream:
            stream = copy.deepcopy(self)._admit(numbers("x", x), numbers("d", d))[0]
            stream.runner.samples = 0  # so that its history is in step with the trial
            return stream

        return Repeater(opened_copy, self.latency, self._shape_history)

    # The machinery.

    @property
    def _freezable(self) -> bool:
        return type(self)._stages is not Filter._stages

    @property
    def _output_labels(self) -> dict[str, Any]:
        """A plant's drives do not take the names of its targets."""
        return {key: value for key, value in self.labels.items() if key != "target"} if self._plant else self.labels

    def _admit(self, x: Array, d: Array | None, stream: Stream | None = None) -> tuple[Stream, Array, Array]:
        """Check a call's signals, changing nothing."""
        if d is not None and (lengths := (len(np.atleast_1d(x)), len(np.atleast_1d(d))))[0] != lengths[1]:
            raise ValueError(f"x has {lengths[0]} samples but d has {lengths[1]}")
        stream = stream or self._stream or self._open(self._layout(x, d))
        return stream, *stream.checked(x, d)

    def _chain(self, stream: Stream) -> Chain:
        return Chain(tuple(self._stages()), np.full(stream.layout.inputs, stream.runner.offset(), stream.layout.dtype))

    def _response(self, stream: Stream, x: Array, measured: Array | None) -> Array:
        if self._freezable and type(self)._frozen is Filter._frozen:
            asked = self
            if stream is not self._stream:  # before the first call, x decides the channels
                asked = copy.deepcopy(self)
                asked._stream = stream
            return response(asked._chain(stream), x, measured)
        return Stream(self._frozen(stream.runner, stream.layout), stream.layout, self.delay).response(x, self.latency)

    def _fit_by(self, method: Callable[[list[Record], Layout], Runner], given: list[tuple[Array, Array]]) -> Self:
        if not self.traits.batch_fit:
            raise ValueError(f"{type(self).__name__} has no batch fit: use adapt")
        x, d = given[0]
        widest = precision(*(signal for record in given for signal in record))
        stream = self._stream or self._open(self._layout(np.zeros((0, channels(x)), widest), np.atleast_1d(d)))
        records = each_record(lambda x, d: Record(*self._admit(x, d, stream)[1:]), given)
        aligned = [record.aligned(self.delay) for record in records]
        runner = method(aligned, stream.layout)
        self._stream = Stream(runner, stream.layout, self.delay)
        self._stream.skip_to_end(records)
        self._forget_findings()
        self._fitted, self.findings = True, self._found_by_fit(aligned)
        return self

    def _divergence(self) -> DivergenceError:
        return DivergenceError(f"the filter diverged at sample {self.samples - 1}: {self._advice()}")

    def _warn_of_range(self, x: Array) -> bool:
        return (limits := self.input_range) is not None and warn_of_range(x, limits, kept_names(self.labels, "input"))

    def _forget_findings(self) -> None:
        self.__dict__.update(_fitted=False, findings={})  # `__setattr__` would slow a short call

    def _keep(self, stream: Stream, samples: int) -> None:
        if samples and stream is not self._stream:  # an empty call fixes nothing
            self._stream = stream

    def _open(self, layout: Layout) -> Stream:
        name = type(self).__name__
        if self._plant:
            self._plant.check_filter(layout)
        if layout.dtype.kind == "c" and not self.traits.complex:
            raise ValueError(f"{name} does not take complex signals")
        if max(layout.inputs, layout.outputs) > 1 and not self.traits.channels:
            raise ValueError(f"{name} does not take several channels")
        check_count("delay x channels", abs(self.delay) * max(layout.inputs, layout.outputs), 0, 16 * LONGEST_DELAY)
        return Stream(self._build(layout), layout, self.delay)

    def _opened(self) -> Stream:
        """The stream, or before the first call a stand-in."""
        return self._stream or self._open(self._layout(np.zeros(0), None))

    if not TYPE_CHECKING:  # or a type checker would accept any attribute
        __setattr__ = tuning.assign

    def _export(self) -> dict[str, Any]:
        contents = super()._export()
        if self._fitted:
            contents["fitted"] = True
        if self.labels:
            contents["labels"] = copy.deepcopy(self.labels)
        if self.findings:
            contents["findings"] = encoded(self.findings)
        if self._stream:
            contents["layout"] = storage.described_layout(self._stream.layout)
            contents["state"] = model_file.snapshot(self._stream.state())
        return contents

    def _import(self, contents: dict[str, Any]) -> None:
        super()._import(contents)
        self._fitted, self.labels = bool(contents.get("fitted")), dict(contents.get("labels", {}))
        self.findings = decoded(dict(contents.get("findings", {})))

    def _resume(self, contents: dict[str, Any]) -> None:
        if "layout" not in contents:
            return
        stream, state = self._open(storage.restored_layout(contents["layout"])), contents["state"]
        if (version := contents.get("version", model_file.VERSION)) < model_file.VERSION:
            state = self._upgraded(state, version, stream.layout)
            if self._plant:
                state = {**state, "learned": upgraded_loop(state["learned"], self._plant, stream.runner.state())}
        stream.restore(state)
        self._stream = stream


PlantLike: TypeAlias = ArrayLike | Filter | FrozenModel | FrozenPlant  # what `through` takes
_new_tuple = tuple.__new__  # skips a NamedTuple's slow constructor


def load(path: str | os.PathLike[str]) -> Filter:
    """The filter that `save` wrote, ready to go on where it was, or the model that `export` wrote as JSON.

    Nothing in the file is imported or run.
    """
    return storage.loaded(path)
