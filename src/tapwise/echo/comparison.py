"""How well each estimate of the echo explains the newest block, which none of them has learned from.

Two measures are kept. Energies, in the band of speech, say whether an estimate works. Whitened products,
in which each bin is divided by the error's recent power there, go on telling estimates apart under a
near-end talker. They give the regression

    microphone = gain * main + share * shadow + error.
"""

from typing import NamedTuple

import numpy as np

from tapwise.echo import TINY
from tapwise.echo.emphasis import taper_ends
from tapwise.engine.arrays import Array, State, aligned_rows, aligned_zeros, fields_of, record
from tapwise.engine.compiler import inline, part
from tapwise.engine.fourier import Bins, Fourier, binwise, fourier
from tapwise.engine.lanes import Stretch
from tapwise.engine.registers import Vector
from tapwise.engine.vectors import add_scaled, copy, fill, row, span

MAIN, SHADOW, BACKUP, MICROPHONE = range(4)  # the estimates, and no estimate at all

ENERGY_RATE = 0.1
VARIANCE_RATE = 0.2
MIX_MEMORY = 0.22
GAIN_RIDGE = 0.085  # draws the gain towards 1
SHARE_RIDGE = 0.007  # and the share towards 0
CHANCE_GAIN = 0.03  # squared correlations with the error that a near-end talker gives by chance
CHANCE_SHARE = 0.06
LEAD_MEMORY = 0.9
LEAD_RIDGE = 0.28
CHANCE_LEAD = 0.2
CHANCE_RATIO = 0.7  # of the energy that the shadow leaves to what the main room leaves
EVIDENCE_MEMORY = 0.9
MOST_EVIDENCE = 1.0  # from one block


def _dot(a: Bins, b: Bins) -> Vector:
    return a.against(b).real


@binwise(sums=5)
def _energies(heard: Bins, main: Bins, shadow: Bins, backup: Bins, band: Stretch) -> list[Vector]:
    error = heard - main
    terms = heard.power(), error.power(), (error - shadow).power(), backup.power(), _dot(heard, backup)
    return [band * term for term in terms]


@binwise(sums=5)
def _whitened_products(
    error: Bins, main: Bins, shadow: Bins, band: Stretch, variance: Stretch, precision: Stretch, rates: list[Vector]
) -> list[Vector]:
    keep, take, tiny = rates
    level = keep * variance + take * (error.power() + (error - shadow).power()) + tiny
    variance.store(level)
    precision.store(weight := band / level)
    terms = main.power(), _dot(main, shadow), shadow.power(), _dot(error, main), _dot(error, shadow)
    return [weight * term for term in terms]


@inline
def _beyond_chance(product: float, variance: float) -> float:
    """The non-negative garrote: zero within a standard deviation, and hardly changed well beyond it."""
    return product - variance / product if product * product > variance else 0.0


@part
class Comparison(NamedTuple):
    spectra: Array  # of the newest block of each estimate, and of the microphone
    band: Array  # each bin's weight; they add up to 1
    variance: Array  # of the error in each bin
    precision: Array  # band / variance
    latest: Array  # the energy that each estimate leaves in this block
    usual: Array  # and over about ten
    products: Array  # the regression's running sums
    status: Array
    transform: Fourier

    def measure_energies(self, echoes: Array, heard: Array) -> None:
        """Both end with the newest block. The backup is scored at the gain that suits it best."""
        now, block, spectra = self.status[0], self.spectra.shape[1], self.spectra
        for which in range(len(spectra)):
            samples = heard if which == MICROPHONE else row(echoes, which)
            spectrum = row(spectra, which)
            copy(spectrum, span(samples, samples.size - block, block))
            taper_ends(spectrum)
            self.transform.analyse(spectrum, spectrum)
        microphone, main, shadow, backup, cross = _energies(
            row(spectra, MICROPHONE), row(spectra, MAIN), row(spectra, SHADOW), row(spectra, BACKUP), self.band
        )
        now.backup_gain = max(cross, 0.0) / (backup + TINY)
        self.latest[MAIN], self.latest[SHADOW], self.latest[MICROPHONE] = main, shadow, microphone
        self.latest[BACKUP] = microphone - now.backup_gain * cross

    def main_error(self) -> Array:
        """Its spectrum, which `regress` leaves in place of the microphone's."""
        return row(self.spectra, MICROPHONE)

    def regress(self) -> None:
        """Bring the running sums up to date with the block that was measured, and solve for the mix."""
        now, sums = self.status[0], self.products
        for which in range(self.usual.size):
            self.usual[which] += ENERGY_RATE * (self.latest[which] - self.usual[which])
        error, main, shadow = self.main_error(), row(self.spectra, MAIN), row(self.spectra, SHADOW)
        add_scaled(error, -1, main)
        rates = (1 - VARIANCE_RATE, VARIANCE_RATE / 2, TINY)
        products = _whitened_products(error, main, shadow, self.band, self.variance, self.precision, rates)
        for index in range(sums.size):
            sums[index] = MIX_MEMORY * sums[index] + products[index] + TINY

        # [mm ms; ms ss] (gain - 1, share) = (em, es), for the products of main, shadow and error.
        mm, ms, ss = sums[0] + GAIN_RIDGE, sums[1], sums[2] + SHARE_RIDGE
        em, es = _beyond_chance(sums[3], CHANCE_GAIN * mm), _beyond_chance(sums[4], CHANCE_SHARE * ss)
        now.share = min(max((mm * es - ms * em) / (mm * ss - ms * ms), 0.0), 1.0)
        now.gain = 1 + (em - now.share * ms) / mm

        mm, ms, ss, em, es = products  # in this block alone
        now.lead_cross = LEAD_MEMORY * now.lead_cross + es + TINY
        now.lead_power = LEAD_MEMORY * now.lead_power + ss + TINY
        removed = mm + 2 * em + max(2 * es - ss, 0.0)  # |microphone|^2 - |error|^2, by the better room
        now.evidence = EVIDENCE_MEMORY * now.evidence + min(max(removed, -MOST_EVIDENCE), MOST_EVIDENCE) + TINY

    def shadow_lead(self) -> float:
        """The share of the shadow's correction that has proved right of late, beyond chance: from 0 to 1.

        Whitening hides an error that lies in a few bins, however loud it is, so the energies have a say too.
        """
        now = self.status[0]
        whitened = now.lead_cross / (now.lead_power + LEAD_RIDGE) - CHANCE_LEAD
        plain = CHANCE_RATIO - (self.usual[SHADOW] + TINY) / (self.usual[MAIN] + TINY)
        return min(max(whitened, plain, 0.0), 1.0)

    def leaves(self, share: float) -> bool:
        """Whether a room has lately left less than this share of the microphone's energy."""
        return min(self.usual[MAIN], self.usual[SHADOW]) < share * self.usual[MICROPHONE]

    def rescore(self, which: int) -> None:
        """The rooms have just been made equal to this estimate, so they take over its record."""
        now = self.status[0]
        self.usual[MAIN] = self.usual[SHADOW] = self.usual[which]
        fill(self.products, 0)
        now.lead_cross = now.lead_power = now.evidence = now.share = 0.0
        now.gain = 1.0

    def _state(self) -> State:
        return {"variance": self.variance, "usual": self.usual, "products": self.products, **fields_of(self.status)}


def speech_band(transform: Fourier, corner: float) -> Array:
    """A weight for each bin, falling by 12 dB an octave above `corner` radians a sample. They add up to 1."""
    weights = 1 / (1 + (transform._frequencies() / corner) ** 4)
    return weights / weights.sum()


def comparison(block: int, corner: float) -> Comparison:
    transform = fourier(block // 2, float)
    status = record(
        gain=float,
        share=float,
        backup_gain=float,
        lead_cross=float,  # sums for the share alone, over a longer time
        lead_power=float,
        evidence=float,  # the whitened energy removed of late: positive if there is echo and it is understood
    )
    return Comparison(
        spectra=aligned_rows(4, block),
        band=speech_band(transform, corner),
        variance=aligned_zeros(block // 2, float),
        precision=aligned_zeros(block // 2, float),
        latest=np.zeros(4),
        usual=np.zeros(4),
        products=np.zeros(5),
        status=status,
        transform=transform,
    )
