"""The supervisor of live filters: the one way in which a challenger replaces the champion.

It listens to the signals, lines up challengers for the levels that it finds, and races them against the champion.
Everything is decided at the end of an epoch, a fixed count of samples, or at an onset, a sample far louder than
the levels allow for. So nothing depends on how the stream is cut into calls.
"""

import math
from collections.abc import Iterable
from typing import Generic, TypeVar

import numpy as np

from tapwise.engine.arrays import Array, State
from tapwise.engine.drivers import first_beyond
from tapwise.runtime.runner import Diverged, KernelRunner, later_rows
from tapwise.signals.checks import Layout
from tapwise.structures.levels import Level

LISTENING, RACING, SETTLED = range(3)
SHORT_EPOCH, LONG_EPOCH = 100, 1000
FEWEST = 5  # samples learned from in an epoch, for it to count
HEADROOM = 4.0  # an onset is a sample this many times the peak that set the levels
MARGIN = 1.5  # the error power by which a challenger must beat the champion

Member = TypeVar("Member", bound=KernelRunner)


class Supervisor(KernelRunner, Generic[Member]):
    """The champion, if there is one, is the first member. Only a lost race or its divergence can remove it."""

    counters: tuple[str, ...] = ("phase", "epoch", "heard", "age", "length", "leading", "champion")
    heard: int  # samples in this epoch
    watching = False  # whether `_watch` sees each epoch of a settled champion

    def __init__(self, first: Member, most_challengers: int, layout: Layout, memory: int) -> None:
        """`memory` is how many samples after rest only set a member's state."""
        self.members, self.memory = [first], memory
        self.cost, self.size = first.cost * (most_challengers + 1), first.size
        self.leading, self.champion = 0, 0  # the member that gives the output, and how many champions there are
        self.age = self.length = 0  # of the race, in samples learned from
        self.scores = np.zeros((most_challengers + 1, 2))  # each member's error energy, over a short and a long past
        self._enter(LISTENING, SHORT_EPOCH + memory)

        longest = max(LONG_EPOCH, self.epoch)
        self.x, self.learn = np.zeros((longest, layout.inputs), layout.dtype), np.zeros(longest, bool)
        self.d = np.zeros((longest, layout.outputs), layout.dtype)
        self.spare = np.zeros((longest, first.drives or layout.outputs), layout.dtype)
        self.errors = np.zeros((most_challengers + 1, longest, layout.outputs), layout.dtype)
        # For x and d: the offset, and the distances from it that make an onset now and under the champion.
        self.centres = [np.zeros(count, layout.dtype) for count in (layout.inputs, layout.outputs)]
        self.ceilings = [np.zeros((2, count)) for count in (layout.inputs, layout.outputs)]
        self.bounds = [(centre, ceiling[0]) for centre, ceiling in zip(self.centres, self.ceilings, strict=True)]
        self.scan = first_beyond.bind(self.x, *self.bounds[0], self.learn, 0)

    # What a kind of filter supplies.

    def _blank(self) -> Member:
        """A member into which a saved one can be copied."""
        raise NotImplementedError

    def _heard(self, x: Array, d: Array) -> None:
        """Listening has ended with these samples: call `_race` or `_settle`, or else it goes on."""
        raise NotImplementedError

    def _finished(self, won: bool) -> None:
        """A race has run its length, and a challenger has won or not."""

    def _watch(self, x: Array, d: Array, errors: Array, swing: float) -> None:
        """An epoch has ended. `errors` are its best member's, and `swing` is d's energy about its mean."""

    def _unit(self, errors: Array) -> Array | float:
        """Of each output, given the epoch's errors, (members, samples, outputs)."""
        raise NotImplementedError

    def _calm(self, x: Array, d: Array, learn: Array, samples: int) -> int:
        """How many of these samples come before an onset."""
        return self.scan(x, *self.bounds[0], learn, samples)

    # The stream.

    @property
    def leader(self) -> Member:
        return self.members[self.leading]

    @property
    def count(self) -> Array:  # type: ignore[override]
        return self.leader.count

    def adapt(self, x: Array, d: Array, y: Array, e: Array, learn: Array, history: Array, every: int) -> None:
        while count := len(x):
            room = self.epoch - self.heard
            calm = self._calm(x, d, learn, count if count < room else room)
            if not calm:
                self._listen(x[0], d[0])
                continue
            signals = (x, d, y, e, learn) if calm == count else (x[:calm], d[:calm], y[:calm], e[:calm], learn[:calm])
            if self.phase == SETTLED and not self.watching:
                self.members[0].adapt(*signals, history, every)
            else:
                calm = self._run(*signals, history, every)
            self.heard += calm
            if calm == room:
                self._judge()
                self.heard = 0
            if calm == count:
                return
            history = later_rows(history, every, self.samples - calm, self.samples)
            x, d, y, e, learn = x[calm:], d[calm:], y[calm:], e[calm:], learn[calm:]

    def _run(self, x: Array, d: Array, y: Array, e: Array, learn: Array, history: Array, every: int) -> int:
        """Record samples of one epoch and run every member. Returns how many were taken: all, or to a divergence."""
        kept, leader, fallen = slice(self.heard, self.heard + len(x)), self.members[self.leading], []
        self.x[kept], self.d[kept], self.learn[kept] = x, d, learn if len(learn) else True
        if self.phase == LISTENING and not self.champion:
            learn = np.zeros(len(x), bool)
        if len(self.members) == 1:
            leader.adapt(x, d, y, e, learn, history, every)
            self.errors[0, kept] = e
            return len(x)
        before = leader.samples
        try:
            leader.adapt(x, d, y, e, learn, history, every)
        except Diverged:
            x, d, y, e, learn = (signal[: leader.samples - before] for signal in (x, d, y, e, learn))
            y[-1], e[-1], fallen = 0, d[-1], [self.leading]
        self.errors[self.leading, kept][: len(e)] = e
        self._follow([k for k in range(len(self.members)) if k != self.leading], x, d, learn, self.heard, fallen)
        return len(x)

    def _follow(self, indices: Iterable[int], x: Array, d: Array, learn: Array, at: int, fallen: list[int]) -> None:
        """Run members that give no output, from sample `at` of the epoch. Those that diverge are out."""
        y, no_history = self.spare[: len(x)], np.zeros((0, self.size), x.dtype)
        for index in indices:
            try:
                self.members[index].adapt(x, d, y, self.errors[index, at : at + len(x)], learn, no_history, 0)
            except Diverged:
                fallen.append(index)
        if len(fallen) == len(self.members):
            raise Diverged
        if fallen:
            self._keep([index for index in range(len(self.members)) if index not in fallen])

    def filter(self, x: Array, y: Array) -> None:
        for member in sorted(self.members, key=lambda member: member is self.leader):  # which writes last
            member.filter(x, y)

    def rest(self) -> None:
        for member in self.members:
            member.rest()

    def offset(self) -> Array | float:
        return self.leader.offset()

    # The decisions.

    def _enter(self, phase: int, epoch: int) -> None:
        self.phase, self.epoch, self.heard = phase, epoch, 0

    def _keep(self, indices: list[int]) -> None:
        """Narrow the field to these members. If the leader is not among them, the first leads."""
        if len(self.members) > 1:
            samples, self.leading = self.samples, indices.index(self.leading) if self.leading in indices else 0
            self.members, self.samples = [self.members[index] for index in indices], samples
            self.scores[: len(indices)], self.errors[: len(indices)] = self.scores[indices], self.errors[indices]

    def _listen(self, x: Array | None = None, d: Array | None = None) -> None:
        """End any race and measure the levels anew, from this onset if there is one."""
        self._keep([0])
        self._enter(LISTENING, SHORT_EPOCH + self.memory)
        for sample, (centre, ceiling) in zip((x, d), self.bounds, strict=True):
            if sample is not None:  # generous, since one sample says little of the level
                ceiling[:] = np.maximum(ceiling, HEADROOM**2 * abs(sample - centre))

    def _allow_for(self, levels: tuple[Level, Level]) -> None:
        """Set what counts as an onset."""
        for level, centre, ceiling in zip(levels, self.centres, self.ceilings, strict=True):
            centre[:], ceiling[0] = level.offset, HEADROOM * level.peak
            ceiling[1] = ceiling.max(0) if self.champion else ceiling[0]

    def _race(self, challengers: list[Member], length: int, epoch: int) -> None:
        self._enlist(challengers)
        self.scores[:], self.age, self.length = 0, 0, length
        self._enter(RACING, epoch)

    def _enlist(self, newcomers: list[Member]) -> None:
        """Put these in the place of all but the champion. They catch up on what was listened to."""
        heard, indices = self.heard, range(self.champion, self.champion + len(newcomers))
        self.members, self.leading, samples = self.members[: self.champion] + newcomers, 0, self.samples
        learn = self.learn[:heard] & (np.arange(heard) >= self.memory)
        try:
            self._follow(indices, self.x[:heard], self.d[:heard], learn, 0, [])
        finally:
            self.samples = samples

    def _settle(self, index: int, epoch: int = LONG_EPOCH) -> None:
        """Make one member the champion."""
        for ceiling in self.ceilings:
            ceiling[:] = ceiling.max(0) if index < self.champion else ceiling[0]
        self._keep([index])
        self.champion = 1
        self._enter(SETTLED, epoch)

    def _judge(self) -> None:
        if self.phase == SETTLED and not self.watching:
            self._listen()
            return
        learned = self.learn[: self.epoch]
        chosen = slice(self.epoch) if learned.all() else np.flatnonzero(learned)
        x, d = self.x[chosen], self.d[chosen]
        if len(x) < FEWEST:
            return
        if self.phase == LISTENING:
            self._heard(x, d)
            return
        unit = self._unit(errors := self.errors[: len(self.members), chosen])
        errors = errors / unit
        energies = np.sum(abs(errors) ** 2, axis=(1, 2), dtype=float)
        swing = float(np.sum(abs((d - d.mean(0)) / unit) ** 2, dtype=float))
        if self.phase == RACING:
            self._rank(energies, swing, len(x))
        self._watch(x, d, errors[energies.argmin()], swing)

    def _rank(self, energies: Array, swing: float, samples: int) -> None:
        """The least recent error leads, among those that beat the champion. The least lasting error wins."""
        scores, champion = self.scores[: len(energies)], self.champion
        scores *= (0.5, math.exp(-samples / (0.12 * self.length)))
        if champion:  # a challenger must beat a constant too, or it could win in a pause by knowing nothing
            energies[0] = min(energies[0] / MARGIN, 0.95 * swing)
        scores += energies[:, None]
        self.age += samples
        if self.age >= self.length:
            self._settle(winner := int(scores[:, 1].argmin()))
            self._finished(winner >= champion)
            return
        if any(0 <= self.age - self.length // part < samples for part in (4, 2)):  # halve the field
            ranking = champion + np.argsort(scores[champion:, 1], kind="stable")
            self._keep([*range(champion), *ranking[: (len(ranking) + 1) // 2].tolist()])
        recent, lasting = self.scores[: len(self.members)].T
        eligible = lasting <= lasting[0] if champion else True
        self.leading, self.samples = int(np.where(eligible, recent, np.inf).argmin()), self.samples

    # Model files.

    def state(self) -> State:
        heard, count = self.heard * (self.watching or self.phase != SETTLED), len(self.members)
        return {
            "race": {name: np.array(getattr(self, name)) for name in self.counters},  # copies, which `expect` reads
            "members": {str(index): member.state() for index, member in enumerate(self.members)},
            "scores": self.scores[:count],
            "epoch": {"x": self.x[:heard], "d": self.d[:heard], "learn": self.learn[:heard]},
            "errors": {str(index): self.errors[index, :heard] for index in range(count)},
            "centres": dict(zip("xd", self.centres, strict=True)),
            "ceilings": dict(zip("xd", self.ceilings, strict=True)),
        }

    def expect(self, saved: State) -> None:
        counts, members = {name: int(saved["race"][name]) for name in self.counters}, len(saved["members"])
        vars(self).update(counts)
        held = self.epoch <= len(self.x) or (self.phase == SETTLED and not self.watching)
        field = self.leading < members <= (len(self.scores) if self.phase == RACING else 1) and self.champion <= 1
        timed = 0 < self.epoch >= self.heard and self.phase <= SETTLED and (self.phase != RACING or self.length)
        if not (min(counts.values()) >= 0 and held and field and timed):
            raise ValueError("its race is in an impossible state")
        self.members = [self._blank() for _ in range(members)]

    def verify(self) -> None:
        for member in self.members:
            member.verify()
