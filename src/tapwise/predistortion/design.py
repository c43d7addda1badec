"""The predistorter, fitted through the plant's model, and its stages."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from tapwise.activations import LinearTanh
from tapwise.engine.arrays import Array
from tapwise.fitting.levenberg import minimise
from tapwise.model.stages import Curves, Polynomial, Stage, Taps
from tapwise.predistortion.blocks import Bend, Memory, bend, memory
from tapwise.predistortion.cascade import Cascade
from tapwise.predistortion.linear import Response
from tapwise.predistortion.objectives import DriveError
from tapwise.predistortion.plant import PlantModel, Sizes
from tapwise.predistortion.spectra import Band
from tapwise.signals.spectra import frequencies, inverse, transform

KNEE = 0.95  # the limiter is straight up to this share of the peak
LIMITER = Bend(np.array([KNEE]), np.zeros((0, 1)), LinearTanh(KNEE))
LEAKAGE_WEIGHT = 4.0  # of an error's amplitude outside the channel, against one inside
GAIN_ERROR = 0.1  # the model's likely error of gain, in a band that no capture excited


@dataclass(frozen=True)
class Specification:
    """What a predistorter is fitted to. Signals are in units of the peak limit."""

    plant: PlantModel
    sizes: Sizes
    channel: Band
    x: Array  # pieces of the signal
    target: Response  # from it to the wanted output, at unit gain
    excitation: Array  # the captures' greatest density of drive, over the density of what the model leaves

    def fit(self, gain: float, iterations: int, start: Cascade | None = None) -> tuple[Cascade, float]:
        """A predistorter for this gain, and its weighted error relative to the wanted power."""
        x, weight = self.x, np.where(self.channel.holds(frequencies(self.x)), 1, LEAKAGE_WEIGHT)
        wanted = gain * inverse(self.target.spectrum(x) * transform(x), x)
        doubt = GAIN_ERROR * np.maximum(1 - self.excitation, 0)
        objective = DriveError(
            start or self._start(gain), LIMITER, self.plant.model, (x, wanted), self.sizes.margin, weight, doubt
        )
        minimise(objective, iterations, 0.03)
        return objective.cascade, objective.error() / np.sum(abs(objective.weighted(wanted, weight)) ** 2)

    def _start(self, gain: float) -> Cascade:
        """The plant's blocks in reverse, with a straight curve and the linear response that the target needs."""
        x, model, sizes = self.x, self.plant.model, self.sizes
        before, after, bypass = (model.response(f).spectrum(x) for f in (model.before, model.after, model.bypass))
        _, entering, *_, leaving, _ = model.signals(x)
        whole = before * after * (np.vdot(entering, leaving) / np.vdot(entering, entering)) + bypass
        floor = 1e-4 * abs(whole).max() ** 2
        undone = whole.conj() / (abs(whole) ** 2 + floor)
        linear = gain * (self.target.spectrum(x) * whole.conj() + floor) / (abs(whole) ** 2 + floor)
        entering = inverse(before * linear * transform(x), x)
        peak = abs(entering).max()
        first, second = (Response.of(each, x, sizes.lags) for each in (before * linear / peak, after * undone * peak))
        rest = Response.of(linear - first.spectrum(x) * second.spectrum(x), x, sizes.lags)
        return Cascade.starting(
            sizes.filter(first),
            (memory(entering / peak, sizes.stride), bend(sizes.is_complex)),
            sizes.filter(second),
            sizes.bypass(rest),
            x.dtype,
        )


def stages(predistorter: Cascade, peak: float) -> tuple[Stage, ...]:
    """In the signals' units. The branch is the first channel, and the bypass the second."""
    (_, before), (terms, products), (curve, shape), (_, after), (_, bypass) = predistorter.blocks()
    terms, curve, dtype = cast(Memory, terms), cast(Bend, curve), predistorter.parameters.dtype
    first, ahead = int(predistorter.before.lags[0]), -int(terms.terms[:, :2].min())
    joining = np.zeros((1, 2, len(after) + ahead), dtype)
    joining[0, 0, : len(after)], joining[0, 1, ahead - first] = after, 1
    return (
        Taps(np.array([[before], [bypass]], dtype) / peak, np.zeros(2, dtype), 2 * first - ahead),
        Polynomial(terms.terms + np.array([ahead, ahead, 0]), products.astype(dtype)),
        Curves(curve.activation, np.array([shape, curve.start], dtype)),
        Taps(joining, np.zeros(1, dtype)),
        Curves(LIMITER.activation, LIMITER.start[None].astype(dtype)),
        Taps(np.full((1, 1, 1), peak * (1 - 1e-6), dtype), np.zeros(1, dtype)),  # the rounding of floats stays under it
    )
