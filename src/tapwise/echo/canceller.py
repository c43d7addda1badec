"""The echo canceller's work for one microphone, as a process for `adapt_in_blocks`."""

import math
from typing import NamedTuple

import numpy as np

from tapwise.echo.clock import Clock, clock
from tapwise.echo.mixer import Mixer, mixer
from tapwise.echo.playback import SINC, Playback, playback
from tapwise.echo.rooms import FAST, HEAD, MICROPHONE, SLOW, Rooms, rooms
from tapwise.echo.search import NOWHERE, Search, search
from tapwise.echo.tape import Tape, tape
from tapwise.engine.arrays import Array, State, aligned_zeros, fields_of, record
from tapwise.engine.blocks import progress
from tapwise.engine.compiler import part
from tapwise.engine.fourier import Fourier, fourier
from tapwise.engine.vectors import add, add_scaled, copy, fill, row, span, total
from tapwise.structures.frequency.partitioned import Partitions, partitions

EMPHASIS_HZ = 100  # a first-order high-pass keeps rumble out of every decision
SPEECH_HZ = 4000  # the clock and the search use only the band below this
REPLAY = 16  # blocks learned again after the delay is found
LONG_AGO = 1 << 40

# Rare work, for which the process halts.
LOOK, MAKE_ROOM = 1, 2


def block_length(rate: float) -> int:
    """The power of two nearest 16 ms."""
    return 2 ** round(math.log2(0.016 * rate))


def waiting_time(block: int) -> int:
    """How long the microphone is held back: room for taps before the onset, and for drift towards them."""
    return block // 2 + SINC


@part
class Canceller(NamedTuple):
    playback: Playback
    microphone: Tape
    spectra: Partitions
    rooms: Rooms
    clock: Clock
    search: Search
    mixer: Mixer
    transform: Fourier
    placed: Array  # whether each reference's echo has been seen
    kept_offsets: Array
    scratch: Array
    status: Array
    progress: Array
    block: int
    wait: int
    reach: int  # the longest delay
    bending: bool

    def exchange(self, x: Array, d: Array, y: Array, e: Array, learning: bool) -> int:
        now, filled = self.status[0], self.progress[0].filled
        self.playback.tape.write_in(x, filled)
        self.microphone.write_in(d, filled)
        for n in range(len(x)):
            y[n, 0], e[n, 0] = self.mixer.results[0, filled + n], self.mixer.results[1, filled + n]
        now.trusted = now.trusted + len(x) if learning else 0
        return len(x)

    def complete(self) -> None:
        now, block = self.status[0], self.block
        trusted = (now.trusted - self.wait - 1) // block  # whole blocks that may be learned from
        if now.repeating:
            trusted = 0
        else:
            self.take_block(trusted > 0)
        self.playback.tune()
        for age in range(now.replay + self.rooms.drives.size if now.moved else 0, -1, -1):
            self.playback.play(age, self.spectra, self.transform)
            self.rooms.note_drive(self.spectra)
            if age <= now.replay:
                self.rooms.estimate_echoes(self.spectra, self.transform)
                if age < trusted:
                    heard = span(self.scratch, 0, block)
                    copy(heard, self.recorded(age * block, block))
                    add_scaled(heard, -self.mixer.emphasis, self.recorded(age * block + 1, block))
                    add(heard, (self.mixer.emphasis - 1) * now.offset)
                    self.rooms.learn_from(heard, self.spectra, self.transform, now.blocks + age)
        now.moved, now.repeating, now.replay = False, False, 0
        self.mixer.mix(self.recorded(0, block), self.rooms, trusted > 0)

        if trusted > 0:
            self.follow_offset()
            self.refine_playback()
            if self.rooms.supervise(self.spectra.channels, now.blocks):
                for channel in range(self.spectra.channels):
                    self.kept_offsets[channel] = self.playback.offsets[channel]
        if trusted > 1:  # the search hears two blocks
            self.find_delay()

    def take_block(self, learning: bool) -> None:
        tape = self.playback.tape
        tape.wind()
        self.microphone.wind()
        self.status[0].blocks += 1
        self.search.phases.rotate()
        for channel in range(self.spectra.channels):
            samples = tape.stretch(channel, SINC, 2 * self.block + 1)
            self.search.phases_of(self.search.phases.facing(channel), samples, self.transform)
            if self.bending and learning:
                self.playback.speakers.place_knots(channel, tape.stretch(channel, 0, self.block))

    def follow_offset(self) -> None:
        """The mean of what is left is the microphone's own, and would hide the last of the echo."""
        now, left = self.status[0], row(self.mixer.results, 1)
        now.offset += (total(left) / self.block - now.offset) / min(max(now.blocks, 1), 64)

    def recorded(self, age: int, samples: int) -> Array:
        return self.microphone.stretch(0, self.wait + age, samples)

    def refine_playback(self) -> None:
        """While the rooms work, what they leave teaches the loudspeakers' curves and the clock."""
        rooms, delay, block = self.rooms, self.playback.delay, self.block
        working, best, usual = rooms.leaves(0.5), rooms.better(), rooms.usual
        room, error = rooms.pair[best], row(rooms.errors, best)
        if self.bending and working and self.status[0].blocks % 2 == 0:
            self.playback.learn_curves(room, error, self.transform)
        slipping = working and usual[FAST] < usual[SLOW]  # which is what unfollowed drift looks like
        delay[0] += self.clock.coast(0.3 * usual[SLOW] / usual[MICROPHONE] if slipping else 0.0)
        if working:
            echo = self.scratch
            fill(span(echo, 0, block), 0)
            copy(span(echo, block, block), rooms.echo_of(best))
            self.transform.analyse(echo, echo)
            delay[0] += self.clock.steer(echo, error, room.precision)
        if delay[0] < 0:
            self.progress[0].halt = MAKE_ROOM
        elif not delay[0] <= self.reach:
            delay[0] = self.reach

    def find_delay(self) -> None:
        rooms, turn = self.rooms, self.status[0].blocks
        if self.progress[0].halt:
            return
        placed = True
        for channel in range(self.placed.size):
            placed &= self.placed[channel]
        if not (placed and rooms.leaves(0.1)):
            self.search.hear(self.recorded(0, 2 * self.block + 1), self.transform)
            if turn % 4 == 0:
                self.align_references()
        if rooms.worth_a_look():
            self.progress[0].halt = LOOK

    def align_references(self) -> None:
        """Move those whose echo starts too far into the room, or before it, and learn anew."""
        playback, block, delays = self.playback, self.block, self.scratch
        depth = min(1.5 if self.rooms.status[0].lost else HEAD, self.rooms.drives.size / 2) * block
        astray, least = False, math.inf
        for channel in range(self.placed.size):
            lag, delay = (self.search.onset(channel, self.transform), playback.delay[0] + playback.offsets[channel])
            if lag != NOWHERE:
                if (lag < delay and delay >= 1) or lag >= delay + (depth if self.placed[channel] else 5 / 8 * block):
                    astray, delay = True, min(max(lag - 3 / 8 * block, 0), self.reach)
                self.placed[channel] = True
            delays[channel] = delay
            if self.placed[channel]:
                least = min(least, delay)
        if astray:
            playback.delay[0] = min(least, self.reach)
            for channel in range(self.placed.size):
                playback.offsets[channel] = min(delays[channel] - least, self.reach) if self.placed[channel] else 0
            self.status[0].moved, self.status[0].replay = True, REPLAY
            self.clock.reset_clock()
            self.rooms.start_again()

    def _taps(self, weights: Array) -> Array:
        """A room's weights in time, (references, taps)."""
        taps = self.transform._frames(weights)[:, : self.block].reshape(-1, self.spectra.channels, self.block)
        return taps.swapaxes(0, 1).reshape(self.spectra.channels, -1)

    def _set_taps(self, weights: Array, taps: Array) -> None:
        frames = taps.reshape(len(taps), -1, self.block).swapaxes(0, 1).reshape(-1, self.block)
        weights[:] = self.transform._spectra(np.hstack([frames, np.zeros_like(frames)]))

    def _rest(self) -> None:
        for signal in (self.playback.tape.tracks, self.playback.played, self.microphone.tracks):
            signal[:] = 0
        self.spectra.ring[:] = self.search.phases.ring[:] = self.rooms.drives[:] = 0
        self.mixer.results[:] = self.mixer.memory[:] = self.progress["filled"] = 0
        self.status["trusted"], self.status["repeating"] = LONG_AGO, False

    def _verify(self) -> None:
        delays = np.concatenate([self.playback.delay, self.playback.offsets, self.kept_offsets])
        if delays.min() < 0 or delays.max() > self.reach or not 0 <= self.status["replay"][0] <= REPLAY:
            raise ValueError("its delays are impossible")
        if self.mixer.chosen[0] not in (SLOW, FAST, MICROPHONE) or self.playback.speakers.knots.min() < 0:
            raise ValueError("its choice of room or its knots are impossible")

    def _state(self) -> State:
        names = ("playback", "microphone", "spectra", "rooms", "clock", "search", "mixer")
        own = {"placed": self.placed, "kept_offsets": self.kept_offsets, **fields_of(self.status)}
        return {name: getattr(self, name)._state() for name in names} | own


def canceller(references: int, rate: float, count: int, reach: int, bending: bool) -> Canceller:
    """With a room of `count` partitions, and delays of up to `reach` samples."""
    block = block_length(rate)
    transform, emphasis = fourier(block, float), math.exp(-2 * math.pi * EMPHASIS_HZ / rate)
    frequencies, highest = transform._frequencies(), 2 * math.pi * SPEECH_HZ / rate
    status = record(
        blocks=int,
        offset=float,
        trusted=int,  # samples since the last one that was not to be learned from
        moved=bool,  # the delay has jumped, so the frames must be played again
        replay=int,  # and so many of them learned from again
        repeating=bool,  # the last block is to be cancelled again, before it is handed out
        candidate=float,  # where the kept weights fitted at the last look, or -1
    )
    status["trusted"], status["candidate"] = LONG_AGO, -1
    return Canceller(
        playback=playback(references, 2 * reach + (count + REPLAY + 2) * block, block, block // 4, emphasis),
        microphone=tape(1, (REPLAY + 2) * block, block),
        spectra=partitions(count, references, block),
        rooms=rooms(count, references, block),
        clock=clock(frequencies, highest),
        search=search(references, reach, frequencies, highest, emphasis),
        mixer=mixer(block, emphasis),
        transform=transform,
        placed=np.zeros(references, bool),
        kept_offsets=np.zeros(references, int),
        scratch=aligned_zeros(2 * block, float),
        status=status,
        progress=progress(),
        block=block,
        wait=waiting_time(block),
        reach=reach,
        bending=bending,
    )
