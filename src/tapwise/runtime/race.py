"""A race of several starts, which keeps a network from stalling, and the watch that calls a new one.

Everything is decided at the end of an epoch, a fixed count of samples, or at a sample that is far
louder than the levels allow for. So it does not depend on how the stream is cut into calls.
"""

import math
from collections.abc import Callable

import numpy as np

from tapwise.engine.arrays import Array, State, fields_of, record
from tapwise.engine.drivers import first_beyond
from tapwise.runtime.runner import Diverged, Learner, Runner, later_rows
from tapwise.runtime.signals import Layout
from tapwise.structures.levels import Level, measure

LISTENING, RACING, SETTLED = range(3)
SHORT_EPOCH, LONG_EPOCH = 100, 1000
STAGES = (25, 50, 100)  # the field is cut after so many samples for each unknown
HEADROOM = 4.0  # a sample this far above the peak that set the levels calls a race
SETBACK = 4.0  # so does an error this far above its settled power, for two epochs
PATIENCE = 30  # or for this many, if it rose only against the target's power, as it does in a pause
DOUBT = 1e-3  # a first winner whose error is above this share of the target meets other starts
TITLE = 1.5  # the error power by which a challenger must beat the champion

# Makes start number `index` for these input and target levels; without levels, in the signals' own units.
Starter = Callable[[int, tuple[Level, Level] | None], Learner]


class Race(Runner):
    """While there is a champion, it is the first member, and only the end of a race can remove it."""

    def __init__(self, starter: Starter, starts: int, layout: Layout, memory: int, scaled: bool, centred: bool) -> None:
        self.starter, self.starts, self.scaled, self.centred = starter, starts, scaled, centred
        self.members = [starter(0, None)]
        self.memory, self.unknowns = memory, self.members[0].structure.unknowns().size
        self.cost, self.size = self.members[0].cost * (starts + 1), self.members[0].size
        self.status = record(
            samples=int,
            phase=int,
            heard=int,  # samples in this epoch
            age=int,  # samples in this race
            leader=int,
            champion=bool,
            proven=bool,  # some member has explained the target
            setbacks=int,
            laps=int,  # races run to their end
        )
        self.now = self.status[0]
        self.settled = np.zeros(2)  # logs of the usual error power: over the target's, and as it is
        self.scores = np.zeros((starts + 1, 2))  # each member's error energy, over a short and a long past

        length = max(LONG_EPOCH, SHORT_EPOCH + memory)
        self.x, self.learn = np.zeros((length, layout.inputs), layout.dtype), np.zeros(length, bool)
        self.d, self.spare = np.zeros((2, length, layout.outputs), layout.dtype)
        self.errors = np.zeros((starts + 1, length, layout.outputs), layout.dtype)
        # For x and d: the offset, and the distances from it that call a race now and under the champion.
        self.centres = [np.zeros(count, layout.dtype) for count in (layout.inputs, layout.outputs)]
        self.ceilings = [np.zeros((2, count)) for count in (layout.inputs, layout.outputs)]
        self.seen = np.zeros((2, layout.inputs))  # the least and greatest input (or amplitude) learned from
        self.scan = first_beyond.bind(self.x, self.centres[0], self.ceilings[0][0], self.learn)
        if not scaled:
            self._line_up(None)

    @property
    def samples(self) -> int:
        return int(self.now["samples"])

    @samples.setter
    def samples(self, count: int) -> None:
        self.now["samples"] = count

    @property
    def leader(self) -> Learner:
        return self.members[self.now["leader"]]

    def adapt(self, x: Array, d: Array, y: Array, e: Array, learn: Array, history: Array, every: int) -> None:
        now, start, first = self.now, 0, self.samples
        while start < len(x):
            epoch = (SHORT_EPOCH + self.memory, SHORT_EPOCH, LONG_EPOCH)[now["phase"]]
            part = slice(start, min(len(x), start + epoch - now["heard"]))
            if self.scaled and (calm := self._calm(x[part], d[part], learn[part])) < part.stop - start:
                if not calm:
                    self._listen(x[start], d[start])
                    continue
                part = slice(start, start + calm)
            rows = later_rows(history, every, first, self.samples)
            self._run(x[part], d[part], y[part], e[part], learn[part], rows, every)
            if now["heard"] == epoch:
                self._judge(epoch)
            start = part.stop

    def _calm(self, x: Array, d: Array, learn: Array) -> int:
        """How many samples come before one that the levels do not allow for."""
        calm = self.scan(x, self.centres[0], self.ceilings[0][0], learn)
        return calm if self.now["proven"] else self.scan(d[:calm], self.centres[1], self.ceilings[1][0], learn)

    def _run(self, x: Array, d: Array, y: Array, e: Array, learn: Array, history: Array, every: int) -> None:
        now, samples = self.now, self.samples
        kept = slice(now["heard"], now["heard"] + len(x))
        self.x[kept], self.d[kept], self.learn[kept] = x, d, learn if len(learn) else True
        if now["phase"] == LISTENING and not now["champion"]:
            learn = np.zeros(len(x), bool)
        for index, member in enumerate(self.members):
            leads = index == now["leader"]
            member.samples = samples
            try:
                member.adapt(x, d, y if leads else self.spare, self.errors[index, kept], learn, history, every * leads)
            except Diverged:
                self.samples = member.samples
                raise
        e[:] = self.errors[now["leader"], kept]
        now["heard"], now["samples"] = kept.stop, samples + len(x)

    def _listen(self, x: Array | None = None, d: Array | None = None) -> None:
        """Begin to measure the levels for a new race, from this loud sample if there is one."""
        now = self.now
        if not now["proven"]:
            self.members = [self.starter(0, None)]
        elif not now["champion"]:
            self._crown(now["leader"])
        del self.members[1:]
        now["phase"], now["heard"], now["leader"], now["setbacks"] = LISTENING, 0, 0, 0
        for sample, centre, ceiling in zip((x, d), self.centres, self.ceilings, strict=True):
            if sample is not None:  # generous, since one sample says little of the level
                ceiling[0] = np.maximum(ceiling[0], HEADROOM**2 * abs(sample - centre))

    def _crown(self, index: int) -> None:
        now = self.now
        dethroned = index > 0 or not now["champion"]
        for ceiling in self.ceilings:
            ceiling[:] = ceiling[0] if dethroned else ceiling.max(0)
        self.members = [self.members[index]]
        now["phase"], now["leader"], now["champion"] = SETTLED, 0, True

    def _judge(self, epoch: int) -> None:
        now = self.now
        now["heard"] = 0
        learned = self.learn[:epoch]
        chosen = slice(epoch) if learned.all() else np.flatnonzero(learned)
        x, d = self.x[chosen], self.d[chosen]
        if len(x) < SHORT_EPOCH // 10:
            return
        self._see(x)
        if now["phase"] == LISTENING:
            self._take_levels(x, d, epoch)
            return
        scale = self.members[-1].structure.scale
        errors = np.sum(abs(self.errors[: len(self.members), chosen] / scale) ** 2, axis=2, dtype=float)
        energies, swing = errors.sum(1), np.sum(abs((d - d.mean(0)) / scale) ** 2, dtype=float)
        if now["phase"] == RACING:
            self._rank(energies)
        if swing > 0:
            now["proven"] |= energies.min() < swing / 2
            # The median of five pieces, so that one sample at an unlearned end of a curve calls no race.
            typical = np.sort(errors[energies.argmin(), : len(x) // 5 * 5].reshape(5, -1).sum(1))[2]
            ratio = 5 * typical / swing + 1e-8
            self._watch(np.log([ratio, ratio * float(d.var(0).mean()) + 1e-300]), x, epoch)

    def _see(self, x: Array) -> None:
        values = np.vstack([abs(x), 0 * self.seen[:1]]) if np.iscomplexobj(x) else x
        extremes = np.array([values.min(0), values.max(0)])
        extremes = np.vstack([extremes, self.seen]) if self.seen.any() else extremes
        self.seen[:] = extremes.min(0), extremes.max(0)

    def _take_levels(self, x: Array, d: Array, epoch: int) -> None:
        levels = measure(x, self.centred), measure(d, self.centred)
        for level, centre, ceiling in zip(levels, self.centres, self.ceilings, strict=True):
            centre[:], ceiling[0] = level.offset, HEADROOM * level.peak
            ceiling[1] = ceiling.max(0) if self.now["champion"] else ceiling[0]
        if not all(level.rms.any() for level in levels):
            return  # nothing can be learned from a constant
        self._line_up(levels if self.scaled else None)
        learn = self.learn[:epoch] & (np.arange(epoch) >= self.memory)
        no_history = np.zeros((0, self.size), x.dtype)
        for member in self.members[-self.starts :]:  # catch up on what was only listened to
            member.adapt(self.x[:epoch], self.d[:epoch], self.spare, self.errors[-1], learn, no_history, 0)

    def _line_up(self, levels: tuple[Level, Level] | None) -> None:
        now = self.now
        self.members = self.members[: int(now["champion"])] + [
            self.starter(k + self.starts * now["laps"], levels) for k in range(self.starts)
        ]
        self.scores[:] = 0
        now["phase"], now["age"] = RACING, 0

    def _rank(self, errors: Array) -> None:
        now, scores = self.now, self.scores[: len(errors)]
        champion = int(now["champion"])
        scores *= (0.5, math.exp(-SHORT_EPOCH / (12 * self.unknowns)))
        scores += errors[:, None]
        scores[:champion] -= errors[0] * (1 - 1 / TITLE)
        now["age"] += SHORT_EPOCH
        ends = [max(stage * self.unknowns, stage * 20) for stage in STAGES]
        if now["age"] >= ends[-1]:
            self._crown(int(scores[:, 1].argmin()))
            now["laps"] += 1
            if now["laps"] == 1 and self.starts > 1 and self.settled[0] > math.log(DOUBT):
                self._listen()
            return
        if any(0 <= now["age"] - end < SHORT_EPOCH for end in ends):
            ranking = champion + np.argsort(scores[champion:, 1], kind="stable")
            kept = [*range(champion), *ranking[: (len(ranking) + 1) // 2]]
            self.members, scores[: len(kept)] = [self.members[index] for index in kept], scores[kept]
        recent, lasting = self.scores[: len(self.members)].T
        eligible = lasting <= lasting[0] if champion else True
        now["leader"] = np.where(eligible, recent, np.inf).argmin()

    def _watch(self, error: Array, x: Array, epoch: int) -> None:
        """Call a race if the plant seems to have changed, or if the levels came from a click."""
        now = self.now
        if not now["proven"]:
            self.settled[:] = error
        if not now["proven"] and self.scaled:
            if (abs(x - self.centres[0]).max(0) * 8 * HEADROOM < self.ceilings[0][0]).all():
                now["champion"] = False
                self._listen()
            return
        excess = error - self.settled
        rise = np.minimum(excess, 1.0) * 0.01 * (epoch == LONG_EPOCH)
        self.settled += np.where(excess < 0, excess * 0.3 * epoch / LONG_EPOCH, rise)
        worse = (excess > math.log(SETBACK)) & (epoch == LONG_EPOCH)
        now["setbacks"] = now["setbacks"] + (PATIENCE // 2 if worse[1] else 1) if worse[0] else 0
        if now["setbacks"] >= PATIENCE and self.starts > 1:
            self.settled += np.maximum(excess, 0) / 2  # try again if this race does not mend it, but not for ever
            self._listen()

    def install(self, member: Learner, x: Array, levels: tuple[Level, Level], ratio: float) -> None:
        """Make a fitted network the champion. `ratio` is its error power over the target's."""
        self.members = [member]
        for level, centre, ceiling in zip(levels, self.centres, self.ceilings, strict=True):
            centre[:], ceiling[:] = level.offset, HEADROOM * level.peak
        self._crown(0)
        self._see(x)
        self.now["proven"] = True
        self.settled[:] = np.log((ratio + 1e-8) * np.array([1, np.mean(levels[1].scale ** 2)]))

    def filter(self, x: Array, y: Array) -> None:
        for member in sorted(self.members, key=lambda member: member is self.leader):
            member.filter(x, y)
        self.samples += len(x)

    def rest(self) -> None:
        for member in self.members:
            member.rest()

    def offset(self) -> Array | float:
        return self.leader.offset()

    def state(self) -> State:
        heard, count = self.now["heard"], len(self.members)
        return {
            "race": fields_of(self.status),
            "members": {str(index): member.state() for index, member in enumerate(self.members)},
            "settled": self.settled,
            "scores": self.scores[:count],
            "epoch": {"x": self.x[:heard], "d": self.d[:heard], "learn": self.learn[:heard]},
            "errors": {str(index): self.errors[index, :heard] for index in range(count)},
            "input_range": self.seen,
            "centres": dict(zip("xd", self.centres, strict=True)),
            "ceilings": dict(zip("xd", self.ceilings, strict=True)),
        }

    def expect(self, saved: State) -> None:
        count, race = len(saved["members"]), saved["race"]
        longest = (SHORT_EPOCH + self.memory, SHORT_EPOCH, LONG_EPOCH)
        phase, heard = int(race["phase"]), int(race["heard"])
        if not (0 <= race["leader"] < count <= self.starts + 1 and 0 <= phase < 3 and 0 <= heard < longest[phase]):
            raise ValueError("its race of starts is in an impossible state")
        self.members = [self.starter(0, None) for _ in range(count)]
        self.now["heard"] = heard

    def verify(self) -> None:
        for member in self.members:
            member.verify()
