"""The echo canceller's work for one microphone, as a process for `adapt_in_blocks`."""

import math
from typing import NamedTuple

import numpy as np

from tapwise.echo.clock import Clock, clock
from tapwise.echo.comparison import MAIN, MICROPHONE, SHADOW
from tapwise.echo.emphasis import de_emphasise, emphasise
from tapwise.echo.microphone import Microphone, microphone
from tapwise.echo.mixer import Mixer, mixer
from tapwise.echo.playback import Playback, playback
from tapwise.echo.recovery import Recovery, recovery
from tapwise.echo.room import FRAME, PARTITION, advance_taps
from tapwise.echo.rooms import Rooms, rooms
from tapwise.echo.search import NOWHERE, Search, search
from tapwise.echo.suppressor import Suppressor, suppressor
from tapwise.echo.timing import SINC, Timing
from tapwise.engine.arrays import Array, State, aligned_rows, aligned_zeros, fields_of, record
from tapwise.engine.blocks import progress
from tapwise.engine.compiler import part
from tapwise.engine.fourier import Fourier, fourier
from tapwise.engine.vectors import add, add_scaled, copy, energy, row, set_scaled, span
from tapwise.structures.frequency.partitioned import Partitions, partitions

EMPHASIS_HZ = 100
SPEECH_HZ = 4000  # decisions, the clock and the search rest on the band below this
REPLAY = 32  # the most blocks that are learned from again after the delay is found
CATCH_UP = 12  # and how many of them in each new block, so that none takes long
SLIP = 0.3  # the clock's extra process noise while the shadow leads, relative to the share of echo left


@part
class Canceller(NamedTuple):
    playback: Playback
    microphone: Microphone
    spectra: Partitions  # of the frames that were played
    rooms: Rooms
    clock: Clock
    search: Search
    recovery: Recovery
    mixer: Mixer
    suppressor: Suppressor
    transform: Fourier
    results: Array  # the block that is being handed out: what was removed, and what is left
    located: Array  # whether the search has seen each reference's echo
    backup_offsets: Array  # the references' offsets when the backup was made
    heard: Array  # two emphasised blocks of the microphone
    scratch: Array
    status: Array
    progress: Array
    block: int
    longest_delay: int
    nonlinear: bool
    suppressing: bool

    def exchange(self, x: Array, d: Array, y: Array, e: Array, learning: bool) -> int:
        now, filled = self.status[0], self.progress[0].filled
        self.playback.history.write_in(x, filled)
        self.microphone.history.write_in(d, filled)
        for n in range(len(x)):
            y[n, 0], e[n, 0] = self.results[0, filled + n], self.results[1, filled + n]
        if len(x):
            now.unmasked = now.unmasked + len(x) if learning else 0
            now.listening = now.has_microphone
        return len(x)

    def complete(self) -> None:
        """Learn from the full block and form its results."""
        now, block = self.status[0], self.block
        usable = (now.unmasked - self.microphone.wait - 1) // block - 1  # ages at which two blocks are unmasked
        self.take_block(usable > 0)
        audible = usable >= 0 and energy(self.microphone.recorded(0, block)) > 0
        learning = audible and usable > 0
        self.run_rooms(usable)
        behind = now.replay > 0
        if behind:
            self.estimate_ahead()
        self.mixer.mix_echo(self.rooms, learning)
        self.mixer.subtract_echo(self.microphone, now.listening)
        if audible:
            self.microphone.bias.follow_offset(0, row(self.mixer.results, 1))
        self.form_results(learning)
        if learning and not behind:
            self.refine_playback()
            self.find_delay()

    def run_rooms(self, usable: int) -> None:
        """Estimate the echo, and learn from blocks whose age is below `usable`. The newest has age 0.

        Usually that is the only one. After the delay has `moved`, all the frames that the rooms span are played
        again. Learning then resumes at the age `replay`, and catches up over the next few blocks.
        """
        now, rooms, block = self.status[0], self.rooms, self.block
        frames = len(self.spectra.ring) // self.spectra.channels + FRAME - 2
        age, youngest = now.replay + 1, max(now.replay - CATCH_UP + 1, 0)
        may_look = not now.replay
        self.playback.set_fraction()
        while age > youngest:
            age = now.replay + frames if now.moved else age - 1
            now.moved = False
            self.playback.play(age, self.spectra, self.transform)
            rooms.note_reference(self.spectra)
            if age > now.replay:
                continue
            rooms.estimate_echoes(self.spectra, self.transform)
            if age >= usable or not energy(self.microphone.recorded(age * block, block)) > 0:
                continue
            self.prepare_target(age * block)
            rooms.compare(self.heard)
            if may_look and rooms.worth_a_look() and self.find_backup():
                age, may_look = 1, False  # take this block again, at the new delay
                continue
            rooms.learn_from(self.heard, self.spectra, self.transform, now.blocks + age)
            if rooms.supervise(now.blocks):
                for channel in range(self.spectra.channels):
                    self.backup_offsets[channel] = self.playback.offsets[channel]
        now.replay = youngest

    def estimate_ahead(self) -> None:
        """The echo in the newest block, while the rooms are still learning from older ones."""
        playback, rooms = self.playback, self.rooms
        for which in (MAIN, SHADOW):
            echo = span(row(rooms.echoes, which), PARTITION * self.block, PARTITION * self.block)
            weights = rooms.main.weights if which == MAIN else rooms.shadow.weights
            self.recovery.echo_at(echo, playback, weights, playback.offsets, int(playback.delay[0]), self.transform)
        rooms.comparison.status[0].gain = 1.0  # the one that was fitted belongs to an older block

    def find_backup(self) -> bool:
        """If the backup fits at another delay, go to that delay and restore it."""
        now, playback, rooms = self.status[0], self.playback, self.rooms
        heard, attempt = span(self.heard, self.block, self.block), rooms.status[0].attempts - 1
        shortest = self.recovery.range_to_search(playback.delay[0], attempt, self.longest_delay)
        self.recovery.echo_at(
            self.recovery.echo, playback, rooms.backup_weights, self.backup_offsets, shortest, self.transform
        )
        self.recovery.score_delays(heard, self.transform)
        delay = self.recovery.matching_delay(heard, shortest)
        if delay < 0:
            return False
        playback.delay[0], now.moved = delay, True
        for channel in range(self.spectra.channels):
            playback.offsets[channel] = self.backup_offsets[channel]
        playback.set_fraction()
        self.clock.estimate[0].delay_variance += 0.1
        self.search.forget_lags()
        rooms.restore_backup(1.0)
        return True

    def take_block(self, learning: bool) -> None:
        history = self.playback.history
        self.playback.take_references(self.status[0].unmasked >= self.block)
        self.microphone.bound_block()
        self.status[0].blocks += 1
        self.search.phases.rotate()
        for channel in range(self.spectra.channels):
            self.search.phases_of(
                self.search.phases.facing(channel), history.segment(channel, SINC, 2 * self.block + 1)
            )
            if self.nonlinear and learning:
                self.playback.speakers.place_knots(channel, history.segment(channel, 0, self.block))

    def prepare_target(self, age: int) -> None:
        """Fill `heard`, with the estimate in place of clipped and muted samples, and without the offset."""
        sound, pole = span(self.scratch, 0, self.heard.size + 1), self.mixer.emphasis
        estimate = span(sound, 1, self.heard.size)
        sound[0] = self.microphone.recorded(age + self.heard.size, 1)[0]
        self.rooms.combine(estimate, 1.0, self.mixer.status[0].share)
        de_emphasise(estimate, sound[0], pole)
        self.microphone.nearest_sound(estimate, age)
        emphasise(self.heard, sound, pole)
        add(self.heard, (pole - 1) * self.microphone.bias.means[0])

    def form_results(self, learned: bool) -> None:
        now, removed, cleaned = self.status[0], row(self.results, 0), row(self.results, 1)
        late = self.suppressor.tail.size if self.suppressing else 0
        if self.suppressing:
            self.suppressor.describe(self.playback.history, self.mixer.results, self.microphone.bias.means[0])
            self.suppressor.note_misalignment(self.rooms.main.misalignment, learned and self.rooms.status[0].engaged)
            self.suppressor.suppress(cleaned, self.rooms.comparison.shadow_lead(), learned, now.listening, now.blocks)
        else:
            copy(cleaned, row(self.mixer.results, 1))
        copy(removed, self.microphone.recorded(late, self.block))
        if now.listening:
            self.microphone.limit_to_peak(cleaned, removed)
        add_scaled(removed, -1, cleaned)

    def refine_playback(self) -> None:
        """While the rooms work, what the main one leaves teaches the loudspeakers' curves and the clock."""
        scores, delay = self.rooms.comparison, self.playback.delay
        working, usual = scores.leaves(0.5), scores.usual
        if self.nonlinear and working and self.status[0].blocks % 4 == 0:
            self.playback.learn_curves(self.rooms.main, row(self.rooms.errors, MAIN), self.transform)
        slipping = working and usual[SHADOW] < usual[MAIN]  # which is what unfollowed drift looks like
        delay[0] += self.clock.predict_delay(SLIP * usual[MAIN] / usual[MICROPHONE] if slipping else 0.0)
        if working:
            delay[0] += self.clock.correct_delay(row(scores.spectra, MAIN), scores.main_error(), scores.precision)
        if delay[0] < 0:
            self.shift_taps()
        elif not delay[0] <= self.longest_delay:
            delay[0] = self.longest_delay

    def shift_taps(self) -> None:
        """Drift has used up the delay. Start each room's taps sooner instead, which costs only the first few."""
        playback, rooms, channels = self.playback, self.rooms, self.spectra.channels
        shift = min(self.block // 64 + int(-playback.delay[0]), self.block)
        for channel in range(channels):
            spare = min(playback.offsets[channel], shift)
            for weights in (rooms.main.weights, rooms.shadow.weights, rooms.backup_weights):
                advance_taps(weights, channel, channels, shift - spare, self.transform)
            playback.offsets[channel] -= spare
            self.backup_offsets[channel] = max(self.backup_offsets[channel] - spare, 0)
        playback.delay[0] = max(playback.delay[0] + shift, 0)
        self.status[0].moved = True

    def find_delay(self) -> None:
        """Search until every reference is located and 10 dB is being cancelled."""
        located = True
        for channel in range(self.located.size):
            located &= self.located[channel]
        if not (located and self.rooms.comparison.leaves(0.1)):
            self.search.correlate_with(self.microphone.recorded(0, 2 * self.block + 1))
            if self.status[0].blocks % 4 == 0:
                self.align_references()

    def align_references(self) -> None:
        """Move those whose echo starts before the room's first tap or too far after it, and learn anew."""
        playback, block, delays, longest = self.playback, self.block, self.scratch, self.longest_delay
        half_tail = len(self.rooms.main.weights) // self.located.size * PARTITION / 2
        now, misplaced, least = self.status[0], False, math.inf
        for channel in range(self.located.size):
            lag, delay = self.search.find_onset(channel), playback.delay[0] + playback.offsets[channel]
            if lag != NOWHERE:
                settled = self.located[channel] and (self.rooms.status[0].vouched > 0 or not self.rooms.status[0].lost)
                latest = delay + min(6.0 if settled else 1.25, half_tail) * block
                outside = (lag < delay and delay >= 1) or lag >= latest
                if outside and not (self.located[channel] and self.rooms.vouch_for_delay()):
                    misplaced, delay = True, min(max(lag - 3 / 8 * block, 0), longest)
                self.located[channel] = True
            delays[channel] = delay
            if self.located[channel]:
                least = min(least, delay)
        if misplaced:
            playback.delay[0] = min(least, longest)
            for channel in range(self.located.size):
                playback.offsets[channel] = min(delays[channel] - least, longest) if self.located[channel] else 0
            now.moved, now.replay = True, min(max(now.unmasked - int(least), 0) // block, REPLAY)
            self.clock.reset_clock()
            self.rooms.start_again()

    def near_end_talking(self) -> bool:
        return self.suppressor.residual.hears_speech()

    def read_taps(self, taps: Array) -> None:
        """Fill (references, taps) with the response to small signals."""
        weights, frame = self.rooms.main.weights, row(self.recovery.spectra, 0)
        length = PARTITION * self.block
        for index in range(len(weights)):
            partition, channel = divmod(index, len(taps))
            self.transform.synthesise(frame, row(weights, index))
            target = span(row(taps, channel), partition * length, length)
            set_scaled(target, self.playback.speakers.slopes[channel, 0], frame)

    def _rest(self) -> None:
        for signal in (self.playback.history.samples, self.playback.played, self.microphone.history.samples):
            signal[:] = 0
        self.spectra.ring[:] = self.search.phases.ring[:] = self.results[:] = 0
        self.mixer.status["last"] = self.rooms.status["reference_power"] = self.progress["filled"] = 0
        self.status["unmasked"] = self.status["replay"] = 0
        self.suppressor._rest()

    def _verify(self) -> None:
        delays = np.concatenate([self.playback.delay, self.playback.offsets, self.backup_offsets])
        if delays.min() < 0 or delays.max() > self.longest_delay or not 0 <= self.status["replay"][0] <= REPLAY:
            raise ValueError("its delays are impossible")
        if self.playback.speakers.knots.min() < 0:
            raise ValueError("its knots are impossible")
        resemblance = self.suppressor.residual.resemblance
        if not 0 <= resemblance.status["lag"][0] < resemblance.harmonics.size or self.status["blocks"][0] < 0:
            raise ValueError("its suppressor's lag or its count of blocks is impossible")

    def _state(self) -> State:
        parts = ["playback", "microphone", "spectra", "rooms", "clock", "search", "mixer"]
        if self.suppressing:
            parts.append("suppressor")
        own = {name: getattr(self, name) for name in ("results", "located", "backup_offsets")}
        own["candidate"] = self.recovery.candidate.reshape(())
        return {name: getattr(self, name)._state() for name in parts} | own | fields_of(self.status)


def canceller(
    references: int, timing: Timing, tail: float, longest_delay: int, nonlinear: bool, index: int
) -> Canceller:
    """For the microphone `index`, with a room of `tail` seconds and delays of up to `longest_delay` samples."""
    rate, block = timing.rate, timing.block
    count = math.ceil(tail * rate / (PARTITION * block))
    frames = PARTITION * (count - 1) + 1
    transform, emphasis = fourier(FRAME * block // 2, float), math.exp(-2 * math.pi * EMPHASIS_HZ / rate)
    highest = 2 * math.pi * SPEECH_HZ / rate
    estimates = rooms(count, references, block, rate, highest, transform)
    status = record(
        blocks=int,
        unmasked=int,  # samples since the last one that was not to be learned from
        has_microphone=bool,  # set by the runner: this call's target is real, and not the padding of `filter`
        listening=bool,  # the same, for the newest sample
        moved=bool,  # the delay has jumped, so the frames must be played again
        replay=int,  # the age of the oldest block that is still to be learned from again
    )
    return Canceller(
        playback=playback(references, 2 * longest_delay + (frames + FRAME + REPLAY) * block, timing, emphasis),
        microphone=microphone((REPLAY + 3) * block, block, timing.wait),
        spectra=partitions(frames, references, FRAME * block // 2),
        rooms=estimates,
        clock=clock(block, estimates.comparison.transform._frequencies(), highest),
        search=search(references, longest_delay, block, highest, emphasis),
        recovery=recovery(count, references, block, rate),
        mixer=mixer(block, emphasis),
        suppressor=suppressor(timing, longest_delay, emphasis, index),
        transform=transform,
        results=aligned_rows(2, block),
        located=np.zeros(references, bool),
        backup_offsets=np.zeros(references, int),
        heard=aligned_zeros(2 * block, float),
        scratch=aligned_zeros(3 * block, float),
        status=status,
        progress=progress(),
        block=block,
        longest_delay=longest_delay,
        nonlinear=nonlinear,
        suppressing=timing.overlap > 0,
    )
