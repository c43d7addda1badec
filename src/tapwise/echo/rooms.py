"""Three estimates of the room.

The main one takes the room to be still, and settles deep. The shadow is a correction to its first partitions
that takes the room to be moving; as far as it proves right, it is moved into the main one, whose variances
rise with it. The backup is the last main room that worked. It comes back as soon as it explains the microphone
at any gain, as it does after a mute or a change of volume.
"""

import math
from typing import NamedTuple

import numpy as np

from tapwise.echo import TINY
from tapwise.echo.comparison import BACKUP, MAIN, MICROPHONE, SHADOW, Comparison, comparison, speech_band
from tapwise.echo.emphasis import taper_ends
from tapwise.echo.room import FRAME, Room, convolve, room
from tapwise.engine.arrays import Array, State, aligned_rows, fields_of, record
from tapwise.engine.compiler import part
from tapwise.engine.fourier import Bins, Fourier, add_power, binwise
from tapwise.engine.lanes import Stretch
from tapwise.engine.registers import Vector
from tapwise.engine.vectors import add_scaled, copy, fill, row, set_scaled, span
from tapwise.structures.frequency.partitioned import Partitions

SHADOW_PARTITIONS = 3
MAIN_PRIOR = 0.21  # the sum of the starting variances, relative to the path's power gain
SHADOW_PRIOR = 0.37
MAIN_DECAY = 0.3  # of the prior, from one partition to the next
SHADOW_DECAY = 0.12
MAIN_PROCESS_NOISE = 1e-6
SHADOW_PROCESS_NOISE = 0.014  # relative to the power of the whole weight, main and shadow
SHADOW_FLOOR = 0.003  # and to the prior, so that a weight of zero can move too
SHADOW_CEILING = 10.0  # of a variance, relative to the path's gain, so that silence winds nothing up
MAIN_CAUTION = 1.4
SHADOW_CAUTION = 0.3

TRANSFER = 0.14  # of the shadow to the main room in a block, at a lead of 1
TRANSFER_VARIANCE = 0.1
SHADOW_LEAK = 0.015
GAIN_RATE = 0.1  # at which the main room takes on the gain of the mix

POWER_RATE = 0.4  # the reference's power is smoothed as a room would smooth it
LEVEL_MEMORY = 0.91
PROOF = 0.5  # evidence that there is echo
STRONG_PROOF = 5.0  # and that the rooms explain much of it, even under a talker
DISPROOF = 2.0  # evidence below -DISPROOF shows that the rooms do harm
VOUCHING_BLOCKS = 128  # a room that worked is trusted until it has failed in so many
MOST_LOOKS = 16  # attempts to find the backup at another delay, which are costly
LOOK_RATE = 1 / 16  # they are earned by blocks that are cancelled well


@binwise(sums=1)
def _band_power(spectrum: Bins, band: Stretch) -> Vector:
    return band * spectrum.power()


@binwise()
def _transfer(shadow: Bins, main: Bins, variance: Stretch, rates: list[Vector]) -> None:
    moved, kept, process_noise, floor, ceiling = rates
    variance.store((variance + process_noise * (main + shadow).power() + floor).at_most(ceiling))
    main.store(main + shadow * moved)
    shadow.store(shadow * kept)


@part
class Rooms(NamedTuple):
    main: Room
    shadow: Room
    backup_weights: Array
    backup_variance: Array
    comparison: Comparison
    echoes: Array  # a frame from each, whose second half is its estimate
    errors: Array  # the spectra of what the main room leaves, and of what it leaves with the shadow
    band: Array
    status: Array

    def note_reference(self, inputs: Partitions) -> None:
        now, power = self.status[0], 0.0
        for channel in range(inputs.channels):
            power += _band_power(inputs.facing(channel), self.band) / FRAME
        now.reference_power += POWER_RATE * (power + TINY - now.reference_power)

    def estimate_echoes(self, inputs: Partitions, transform: Fourier) -> None:
        weights = self.main.weights, self.shadow.weights, self.backup_weights
        for which in range(3 if self.status[0].backed_up else 2):
            convolve(row(self.echoes, which), weights[which], inputs, transform)

    def combine(self, target: Array, gain: float, share: float) -> None:
        """The newest samples of gain * main + share * shadow."""
        start = self.echoes.shape[1] - target.size
        set_scaled(target, gain, span(row(self.echoes, MAIN), start, target.size))
        add_scaled(target, share, span(row(self.echoes, SHADOW), start, target.size))

    def compare(self, heard: Array) -> None:
        """Score the estimates, and go back to the backup if it is far better than the others."""
        latest, usual = self.comparison.latest, self.comparison.usual
        for attempt in range(2):
            self.comparison.measure_energies(self.echoes, heard)
            at_once = latest[BACKUP] < min(0.25 * latest[MAIN], 0.5 * latest[SHADOW], 0.1 * latest[MICROPHONE])
            of_late = usual[BACKUP] < 0.5 * min(usual[MAIN], usual[SHADOW])
            still = latest[BACKUP] < 0.5 * min(latest[MAIN], latest[MICROPHONE])
            if attempt or not (at_once or (of_late and still)):
                break
            self.restore_backup(self.comparison.status[0].backup_gain)

    def learn_from(self, heard: Array, inputs: Partitions, transform: Fourier, turn: int) -> None:
        """`heard` is the last two blocks, which have been compared."""
        self.comparison.regress()
        self.measure_gain()
        gain = self.comparison.status[0].gain
        for which in range(2):
            error, each = row(self.errors, which), (self.main, self.shadow)[which]
            left = span(error, heard.size, heard.size)
            fill(span(error, 0, heard.size), 0)
            self.combine(left, -1.0, -float(which))
            add_scaled(left, 1, heard)
            taper_ends(left)
            transform.analyse(error, error)
            each.correct(inputs, error, 1 + GAIN_RATE * (gain - 1) * (which == MAIN))
            each.truncate(transform, inputs.channels, turn)
        self.transfer_shadow(inputs.channels)

    def measure_gain(self) -> None:
        """Regress the microphone's power on the references'. This scales the priors, so that units do not matter."""
        now = self.status[0]
        now.product = LEVEL_MEMORY * now.product + now.reference_power * self.comparison.latest[MICROPHONE]
        now.squares = LEVEL_MEMORY * now.squares + now.reference_power**2
        if not now.product + now.squares < math.inf:
            now.product = now.squares = 0.0
        before, now.path_gain = now.path_gain, now.product / (now.squares + TINY)
        if not now.engaged:
            for each in (self.main, self.shadow):
                if before < TINY:
                    each.start_from_prior(now.path_gain)
                else:
                    each.rescale_prior(now.path_gain / before)

    def transfer_shadow(self, channels: int) -> None:
        """main += m shadow and shadow *= 1 - m, for m = TRANSFER * lead. Both rooms' variances grow."""
        main, shadow, gain = self.main, self.shadow, self.status[0].path_gain
        lead, count = self.comparison.shadow_lead(), len(shadow.weights)
        for index in range(len(main.variance) if lead else 0):
            beyond = max((index - count) // channels + 1, 0)  # partitions past the shadow's last
            source = row(shadow.weights, index - beyond * channels)
            add_power(source, row(main.variance, index), TRANSFER_VARIANCE * lead * MAIN_DECAY**beyond)
        moved = TRANSFER * lead
        kept = (1 - moved) * (1 - SHADOW_LEAK * (1 - self.comparison.status[0].share))
        for index in range(count):
            floor = SHADOW_FLOOR * gain * shadow.prior[index]
            rates = (moved, kept, SHADOW_PROCESS_NOISE, floor, SHADOW_CEILING * gain)
            _transfer(row(shadow.weights, index), row(main.weights, index), row(shadow.variance, index), rates)

    def supervise(self, turn: int) -> bool:
        """Decide whether there is echo, and what to keep. Returns whether the backup was renewed."""
        now, latest, usual = self.status[0], self.comparison.latest, self.comparison.usual
        evidence = self.comparison.status[0].evidence
        now.engaged |= evidence > PROOF
        if evidence < -DISPROOF:
            self.start_again()
        elif usual[SHADOW] > 4 * usual[MAIN]:
            fill(self.shadow.weights, 0)
            usual[SHADOW] = usual[MAIN]

        works = 4 * usual[MAIN] < usual[MICROPHONE] and 4 * latest[MAIN] < latest[MICROPHONE]
        tested = abs(latest[MAIN] - latest[MICROPHONE]) > 0.1 * latest[MICROPHONE]  # not so while the far end pauses
        now.vouched = VOUCHING_BLOCKS if works else max(now.vouched - tested, 0)
        if works and 10 * usual[MAIN] < usual[MICROPHONE]:
            now.lost, now.looks = False, min(now.looks + LOOK_RATE, MOST_LOOKS)
        renew = works and turn % 4 == 0 and usual[MAIN] < usual[BACKUP] and latest[MAIN] < latest[BACKUP]
        if renew:
            copy(self.backup_weights, self.main.weights)
            copy(self.backup_variance, self.main.variance)
            now.backed_up, usual[BACKUP] = True, usual[MAIN]
        return renew

    def vouch_for_delay(self) -> bool:
        """Whether the rooms are better evidence of the delay than the search is."""
        now = self.status[0]
        return bool(self.comparison.status[0].evidence > STRONG_PROOF or (now.vouched and not now.lost))

    def worth_a_look(self) -> bool:
        """Whether this block hints that the delay has jumped. Each yes uses up one of the looks."""
        now, latest, usual = self.status[0], self.comparison.latest, self.comparison.usual
        audible = latest[MICROPHONE] > 0.1 * usual[MICROPHONE]
        unexplained = now.backed_up and audible and min(latest[MAIN], latest[BACKUP]) > 0.25 * latest[MICROPHONE]
        now.attempts *= now.lost
        now.lost |= now.backed_up and latest[MAIN] > max(latest[MICROPHONE], 3 * usual[MAIN])
        if now.lost and unexplained and now.looks >= 1:
            now.looks, now.attempts = now.looks - 1, now.attempts + 1
            return True
        return False

    def start_again(self) -> None:
        """Forget all but the backup. The next block sets the priors, as the first one did."""
        now = self.status[0]
        fill(self.main.weights, 0)
        fill(self.shadow.weights, 0)
        self.comparison.rescore(MICROPHONE)
        now.product = now.squares = now.path_gain = 0.0
        now.engaged, now.vouched = False, 0

    def restore_backup(self, gain: float) -> None:
        now, echo = self.status[0], row(self.echoes, BACKUP)
        set_scaled(self.backup_weights, gain, self.backup_weights)
        set_scaled(self.backup_variance, gain * gain, self.backup_variance)
        set_scaled(echo, gain, echo)
        copy(self.main.weights, self.backup_weights)
        copy(self.main.variance, self.backup_variance)
        copy(row(self.echoes, MAIN), echo)
        fill(self.shadow.weights, 0)
        fill(row(self.echoes, SHADOW), 0)
        self.comparison.rescore(BACKUP)
        now.engaged, now.lost = True, False

    def _state(self) -> State:
        parts = {name: getattr(self, name)._state() for name in ("main", "shadow", "comparison")}
        backup = {"weights": self.backup_weights, "variance": self.backup_variance}
        return {**parts, "backup": backup, **fields_of(self.status)}


def rooms(partitions: int, channels: int, block: int, rate: float, corner: float, transform: Fourier) -> Rooms:
    """Decisions rest on the band below `corner` radians a sample, so that they are the same at any rate."""

    def profile(count: int, total: float, decay: float) -> Array:
        return total * (1 - decay) * decay ** np.arange(count)

    hertz = transform._frequencies() * rate / (2 * np.pi)
    main = room(profile(partitions, MAIN_PRIOR, MAIN_DECAY), channels, hertz, MAIN_PROCESS_NOISE, MAIN_CAUTION)
    head = profile(min(SHADOW_PARTITIONS, partitions), SHADOW_PRIOR, SHADOW_DECAY)
    status = record(
        reference_power=float,
        path_gain=float,  # the microphone's power over the references'
        product=float,  # the sums that it is the ratio of
        squares=float,
        engaged=bool,  # echo has been proved, and is being subtracted
        backed_up=bool,
        lost=bool,  # a room that worked no longer does
        vouched=int,  # blocks that remain of VOUCHING_BLOCKS
        looks=float,  # that may still be taken
        attempts=int,  # looks since the room was lost
    )
    return Rooms(
        main=main,
        shadow=room(head, channels, hertz, 0.0, SHADOW_CAUTION),
        backup_weights=aligned_rows(*main.weights.shape),
        backup_variance=aligned_rows(*main.variance.shape),
        comparison=comparison(block, corner),
        echoes=aligned_rows(3, FRAME * block),
        errors=aligned_rows(2, FRAME * block),
        band=speech_band(transform, corner),
        status=status,
    )
