"""`predistort`: from captures to a predistorter and its report."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tapwise.engine.arrays import Array
from tapwise.engine.checks import check_choice, check_number
from tapwise.filters.base import Pairs
from tapwise.filters.frozen import FrozenFilter
from tapwise.fitting.threads import one_blas_thread
from tapwise.model.frames import unlabelled
from tapwise.model.frozen import FrozenModel
from tapwise.model.labels import kept_names
from tapwise.predistortion.captures import Aligned, aligned, checked
from tapwise.predistortion.cascade import Cascade, response_to
from tapwise.predistortion.design import Specification, stages
from tapwise.predistortion.linear import Response
from tapwise.predistortion.objectives import pieces
from tapwise.predistortion.plant import PlantModel, Sizes, fit_plant
from tapwise.predistortion.result import Predistortion
from tapwise.predistortion.spectra import Band, Trace, decibels, density
from tapwise.signals.checks import given_records
from tapwise.signals.spectra import frequencies

BACK_OFF = 0.97  # of the gain at the peaks, which leaves room to correct them too
QUIETER = 0.85  # each further step of a real signal's gain
REACH = 1.1  # how far beyond the captured drive, or the output that it gave, a model is trusted
INAUDIBLE = 3e-5  # a share of error that is not worth any loudness
SAMPLES = 16_000  # that the predistorter is fitted to


def predistort(
    x: ArrayLike | None = None,
    y: ArrayLike | None = None,
    *,
    records: Pairs | None = None,
    gain: float | None = None,
    peak: float | None = None,
    bandwidth: float | None = None,
    spacing: float | None = None,
    equalise: bool | None = None,
    rate: float | None = None,
) -> Predistortion:
    """Find the filter that, put before an amplifier or a loudspeaker, makes the pair linear.

    Args:
        x, y: What was sent and what came back, both real or both complex. They need not be aligned or equally long.
            Glitches, dropouts, clipped samples and NaN in y are left out.
        records: Instead of those, a list of captures (drive, response). The first is made without predistortion,
            and each further one with the last predistorter, which it improves.
        gain: The gain to aim for, in the first capture's units. By default it is just under the gain at the peaks.
        peak: The greatest amplitude that the drive may have. By default, the greatest that was sent.
        bandwidth: The channel's width, or a real signal's highest frequency. It is in hertz if the rate is known,
            and otherwise in cycles a sample. By default it is found from x.
        spacing: From the channel's centre to its neighbours', for the ACLR. By default they touch.
        equalise: Whether to flatten the linear response within the band too. By default it is flattened if the
            signals are complex, or if it varies by less than 6 dB.
        rate: The sample rate in hertz.

    Raises:
        ValueError: The captures are unrelated or swapped, the path has no gain, or the gain cannot be reached
            under the peak limit.

    >>> import tapwise as tw
    >>> drive = tw.predistort(sent, received).model.predict(signal)  # doctest: +SKIP
    """
    for name, value in {"gain": gain, "peak": peak, "bandwidth": bandwidth, "spacing": spacing, "rate": rate}.items():
        if value is not None:
            check_number(name, value, 0, ends="()")
    check_choice("equalise", equalise, (None, False, True))
    x, y, records, labels = unlabelled(x, y, records)
    rate = rate or labels.get("rate")
    given = checked(given_records(x, y, records))
    signal = given[0][0]
    channel = _channel(signal, bandwidth, spacing, rate)
    with one_blas_thread():
        captures, response = aligned(given)
        highest, unit = max(float(abs(drive).max()) for drive, _ in given), abs(captures[0].alignment.gain)
        limit = min(peak or highest, REACH * highest)
        captures = [each.in_units_of(limit) for each in captures]
        sizes = Sizes.of(captures, response, channel)
        plant, captures = fit_plant(captures, response, sizes)
        equalised = (plant.flat or sizes.is_complex) if equalise is None else equalise
        delay = captures[0].alignment.delay
        target = Response.delay(round(delay) - delay) if equalised else response
        specification = _specified(plant, sizes, channel, captures, target)
        predistorter, aimed = _design(specification, captures[0], gain, unit, limit)

        model = _model(predistorter, limit, signal, sum(len(each.sent) for each in captures), labels, rate)
        first, last = captures[0], captures[-1]
        drive = model.predict(signal)[first.start :][: len(first.sent)] / limit
        ideal = Response.delay(0) if equalised else response
        predicted = response_to(plant.model, drive, sizes.margin)
        traces = [
            Trace(first.sent, first.received, ideal(first.sent)),
            Trace(drive, predicted, target(first.sent), plant.doubt(drive, sizes)),
        ]
    if last is not first:
        traces.insert(1, Trace(last.sent, last.received, _wanted(last, signal / limit, target)))
    result = Predistortion(
        model=model,
        gain=aimed * unit,
        peak=limit,
        equalised=equalised,
        channel=channel,
        rate=rate,
        alignments=tuple(each.alignment for each in captures),
        model_error_db=decibels(plant.error),
        left_out=tuple(int(each.receiver.bad.any(1).sum()) for each in captures),
        traces=tuple(trace.in_units(limit, unit, sizes.margin) for trace in traces),
    )
    model.findings["predistortion"] = result.summary()
    return result


def _channel(x: Array, bandwidth: float | None, spacing: float | None, rate: float | None) -> Band:
    sides, unit = 1 if np.iscomplexobj(x) else 2, "Hz" if rate else "cycles a sample, as no rate is known"
    width = sides * bandwidth / (rate or 1) if bandwidth else None
    apart = spacing / (rate or 1) if spacing else None
    if (width or 0) > 1 or (apart or 0) > 1:
        raise ValueError(f"bandwidth and spacing must be at most {(rate or 1) / sides:g} {unit}")
    channel = Band.of(x, width, apart)
    grid, power = density(x)
    if (share := power[channel.holds(grid)].sum() / power.sum()) < 0.5:
        raise ValueError(f"bandwidth={bandwidth:g} holds only {share:.0%} of what was sent: it is in {unit}")
    if channel.spacing < channel.width and spacing:
        raise ValueError(f"spacing must be at least the channel's width, {channel.width * (rate or 1):g} {unit}")
    return channel


def _specified(
    plant: PlantModel, sizes: Sizes, channel: Band, captures: Sequence[Aligned], target: Response
) -> Specification:
    sent = captures[0].sent
    x = sent[pieces(sent, sizes.length, sizes.margin, SAMPLES)]
    driven = np.max([density(each.sent, frequencies(x))[1] for each in captures], axis=0)
    return Specification(plant, sizes, channel, x, target, driven / (plant.error * np.var(sent) + 1e-300))


def _design(
    specification: Specification, first: Aligned, gain: float | None, unit: float, limit: float
) -> tuple[Cascade, float]:
    """The predistorter, and the gain that it aims for over `unit`."""
    highest, wanted = abs(first.sent).max(), abs(specification.target(first.sent)).max()
    output = first.received
    if highest > 1:  # the limit is below the peaks that were sent
        output = response_to(specification.plant.model, first.sent / highest, specification.sizes.margin)
    most = float(abs(output).max() / wanted)
    if gain is None and highest > 2:
        raise ValueError(
            f"peak={limit:.4g} cannot be met without losing over 6 dB of the {highest * limit:.4g} that was sent: "
            f"raise it, or ask for a gain of {BACK_OFF * most * unit:.3g} or less"
        )
    if gain is not None:
        if gain / unit > REACH * most:
            raise ValueError(
                f"gain={gain:.4g} cannot be met under a peak of {limit:.4g}, where the plant gives about "
                f"{most * unit:.4g}: lower gain, or raise peak and capture at that level"
            )
        return specification.fit(gain / unit, 10)[0], gain / unit
    aimed = BACK_OFF * most
    if specification.sizes.is_complex:
        return specification.fit(aimed, 8)[0], aimed
    # A loudspeaker's filters hide how far its peaks were compressed. Back off while that halves an error that matters.
    predistorter, error = specification.fit(aimed, 5)
    for _ in range(4):
        if error < max(specification.plant.error, INAUDIBLE):
            break
        quieter, less = specification.fit(QUIETER * aimed, 5)
        if less > error / 2:
            break
        predistorter, error, aimed = quieter, less, QUIETER * aimed
    return specification.fit(aimed, 4, predistorter)[0], aimed


def _model(
    predistorter: Cascade, limit: float, x: Array, samples: int, labels: dict[str, Any], rate: float | None
) -> FrozenFilter:
    lowest, highest = (0, abs(x).max()) if np.iscomplexobj(x) else (x.min(), x.max())
    frozen = FrozenModel(
        stages=stages(predistorter, limit),
        origin=FrozenFilter(),
        parameter_count=predistorter.parameters.view(float).size,
        samples=samples,
        latency=0,
        resting_input=np.zeros(1, x.dtype),
        input_range=np.array([[lowest], [highest]]),
        rate=float(rate) if rate else None,
        inputs=kept_names(labels, "input"),
    )
    return FrozenFilter.of(frozen)


def _wanted(capture: Aligned, signal: Array, target: Response) -> Array | None:
    """What a later capture should have given, if it was made from the first one's signal."""
    wanted = target(signal)[capture.start :][: len(capture.sent)]
    same = len(wanted) == len(capture.sent) and abs(np.corrcoef(wanted, capture.received)[0, 1]) > 0.9
    return wanted if same else None
