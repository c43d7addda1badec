"""State-space models: the dead time and the linear order first, then one curve or state at a time."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from tapwise.fitting.parallel import in_parallel
from tapwise.fitting.state_space import estimation
from tapwise.fitting.state_space.fitter import EXACT, MISLED, MOSTLY_CURVED, Fit, StateSpaceFitter
from tapwise.identification.excitation import changes
from tapwise.identification.families.base import Candidate, Offer, Task
from tapwise.identification.families.dead_time import likely_dead_times
from tapwise.identification.families.merit import SLACK, Merit
from tapwise.identification.families.state_space.candidates import Signals, StateSpaceCandidate
from tapwise.structures.state_space.system import DENSE

log = logging.getLogger(__name__)

ORDERS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 40)
PATIENCE = 3  # steps that do not pay
MOST_CURVES, RIVALS = 8, 7
FEW = 10  # independent errors
WORK = 1e6  # for each sample that is searched, at effort 1, as `StateSpaceFitter` counts it
OVERTIME = 4e10  # the work up to which a search that still gains may take twice its budget
LADDER = 0.25  # the share of the budget for linear models, or twice this while they pay
PRICE = 0.1  # a step must cut the error by the growth in parameters to this power


Step = Callable[[StateSpaceFitter, Fit], Fit]
Move = tuple[StateSpaceCandidate, Step]


def search_state_space(task: Task) -> Iterator[Offer]:
    return Search(task).run()


class Search:
    def __init__(self, task: Task) -> None:
        self.task, self.split, self.options = task, task.split, task.options
        self.prepared: dict[int, tuple[Signals, StateSpaceFitter]] = {}
        self.linear: dict[tuple[int, int], Merit] = {}
        self.curved: dict[tuple[int, int], Merit] = {}  # the best of each order and number of curves
        self.fitters: list[StateSpaceFitter] = []
        self.values = self.split.novel(self.split.fitting) * self.split.records[0].d.shape[1]
        self.changes = sum(changes(x) for x, _ in self.split.records)
        self.earliest = min(task.window.first, 0) if task.peak < 0 else 0
        samples = self._prepare(self.options.delay or 0)[1].samples + min(self.values, 1e6) / 12
        self.budget = WORK * self.options.effort * max(samples, 1000) * self.split.records[0].d.shape[1] ** 0.5

    @property
    def spent(self) -> float:
        return sum(fitter.work for fitter in self.fitters) / self.budget

    def run(self) -> Iterator[Offer]:
        order, curves = self.options.order, self.options.curves
        delay = self._dead_time() if self.options.delay is None else self.options.delay
        ladder = [self._linear(delay, order or 1)]
        best, limiter = ladder[0], None
        for next_order in () if order else ORDERS[1:]:
            waited = len(ladder) - 1 - next(k for k, each in enumerate(ladder) if each is best)
            size = next_order * sum(signal.shape[1] for signal in self.split.records[0])
            affordable = (delay, next_order) in self.linear or self._goes_on(best, LADDER * (1 + (waited < 2)))
            if waited >= PATIENCE - (next_order > DENSE) or 5 * size > self.values or not affordable:
                break
            if next_order > 4 and curves != 0 and _candidate(best).fit.error > MOSTLY_CURVED:
                limiter = limiter or self._try([(_candidate(best), lambda fitter, _: fitter.around_limiter(4))])[0]
                if limiter.candidate.fitted_error < best.candidate.fitted_error / 2:  # more states would not catch up
                    break
            ladder.append(self._linear(delay, next_order))
            best = ladder[-1] if self._pays(ladder[-1], best) else best
        best = self._shifted(best) if self.options.delay is None else best
        if not curves:
            yield Offer("linear", best.candidate, self.spent)
        if curves or (curves is None and self.changes > 2.5):  # one step up and back cannot show a curve
            # A linear model may spend states on imitating a curve, or miss those behind one.
            nearest = next(each for each in [*ladder, best] if each.loss < best.loss + 0.1)
            starts = {_order(each): each for each in [*ladder[1:3], nearest]}
            if (shifted := best.candidate.first_lag) != delay:
                starts = {order: best if order == _order(best) else self._linear(shifted, order) for order in starts}
            yield from self._grow(
                self._first_moves(list(map(_candidate, starts.values())), limiter), None if curves else best
            )

    def _first_moves(self, starts: list[StateSpaceCandidate], limiter: Merit | None) -> list[Move]:
        moves: list[Move] = [(start, StateSpaceFitter.add_curve) for start in starts]
        if min(start.fit.error for start in starts) > MOSTLY_CURVED:
            moves += [(starts[0], lambda fitter, _: fitter.behind_even_curve(self.options.order or 3))]
            if limiter:
                moves += [(_candidate(limiter), lambda fitter, fit: fit)]
            else:
                moves += [(starts[0], lambda fitter, _: fitter.around_limiter(self.options.order or 4))]
        return moves

    def _grow(self, moves: list[Move], linear: Merit | None) -> Iterator[Offer]:
        """Best first: try the neighbours of the most promising model, with a curve or a state more or less.

        Growing alone keeps its early mistakes. A curve that is dropped again need not be the one that was added.
        """
        best, waited, explored, wanted = linear, 0, set[Candidate](), self.options.curves or 0
        overtime = float(np.clip(OVERTIME * self.options.effort / self.budget, 1, 2))
        while best is None or (waited < PATIENCE and self._goes_on(best, 1 if waited > 1 else overtime)):
            before = self.spent
            for merit in self._try(moves):
                self.curved[_sizes(merit)] = min(self.curved.get(_sizes(merit), merit), merit, key=self._evidence)
            if any(curves >= wanted for _, curves in self.curved):
                previous, best = best, self._simplest(linear)
                waited = 0 if previous is None or self._pays(best, previous) else waited + 1
                yield Offer("curved" if _sizes(best)[1] else "linear", best.candidate, self.spent)
            waiting = [each for each in self.curved.values() if each.candidate not in explored]
            if not waiting or (best and 2 * self.spent - before > overtime + 0.2):  # the next step costs about as much
                break
            latest = min(waiting, key=lambda each: (-min(_sizes(each)[1], wanted), self._evidence(each)))
            explored.add(latest.candidate)
            moves = [(_candidate(latest), step) for step in self._steps(latest)]
        if best and best.independent < FEW and _candidate(best).fitter.wanders and _candidate(best).is_in_pieces:
            winner = self._steadiest(best).candidate
            yield from (Offer(kind, winner, self.spent) for kind in ("curved", "linear"))  # in place of both

    def _steadiest(self, best: Merit) -> Merit:
        """An integrator's error on the choosing part is little more than one random number, and a fit to its pieces
        may fail on whole records. So the best few are refitted there, and the smallest that is not far behind wins."""
        rivals = [each for (_, curves), each in self.curved.items() if curves >= (self.options.curves or 0)]
        rivals = [best, *sorted((each for each in rivals if each is not best), key=self._evidence)[:RIVALS]]
        refits = in_parallel(partial(each.candidate.refitted, self.split.known, 0.5) for each in rivals)
        bar = MISLED * min(refit.fitted_error for refit in refits)
        near = [each for each, refit in zip(rivals, refits, strict=True) if refit.fitted_error <= bar]
        return min(near, key=lambda each: each.candidate.size)

    def _steps(self, merit: Merit) -> list[Step]:
        (order, curves), options, room = _sizes(merit), self.options, 3 * merit.candidate.size <= self.values
        steps: dict[Step, bool] = {
            StateSpaceFitter.add_curve: curves < (options.curves or MOST_CURVES * room),
            StateSpaceFitter.add_state: not options.order and room and order not in (DENSE, ORDERS[-1]),
            StateSpaceFitter.drop_curve: not options.curves and curves > 1,
            StateSpaceFitter.drop_state: not options.order and order > 1,
        }
        return [step for step, allowed in steps.items() if allowed]

    def _simplest(self, linear: Merit | None) -> Merit:
        """The smallest model against which no larger one pays."""
        found = [each for (_, curves), each in self.curved.items() if curves >= (self.options.curves or 0)]
        best, *others = sorted([*found, linear] if linear else found, key=lambda each: each.candidate.size)
        for other in others:
            best = other if self._pays(other, best) else best
        return best

    def _evidence(self, merit: Merit) -> float:
        """Lower is better: the error where it was fitted, by Akaike's criterion, and where it was not."""
        candidate = _candidate(merit)
        fitted = np.log(candidate.fit.error) + 2 * candidate.size / self.values
        return fitted / 2 + merit.loss + PRICE * np.log(candidate.size)

    def _try(self, moves: list[Move]) -> list[Merit]:
        def attempt(start: StateSpaceCandidate, step: Step, fitter: StateSpaceFitter) -> Merit:
            return self._merit(replace(start, fit=step(fitter, start.fit)).without_clocks(fitter))

        forks = [start.fitter.fork() for start, _ in moves]
        self.fitters += forks
        tasks = [partial(attempt, *move, fork) for move, fork in zip(moves, forks, strict=True)]
        return in_parallel(tasks, min((fork.samples for fork in forks), default=0))

    def _dead_time(self) -> int:
        """None, unless one pays. A second state can imitate a short one, so the first order is tried too."""
        likely = likely_dead_times(self._prepare(0)[1].records, self.task.peak, self.earliest)
        delays = sorted({0, *likely}, key=lambda delay: (delay < 0, abs(delay)))
        if len(delays) == 1:
            return 0
        orders = [self.options.order] if self.options.order else [1, 2]
        best, *others = (self._linear(delay, order) for order in orders for delay in delays)
        for other in others:
            best = other if self._pays(other, best) else best
        # The best of many delays gains a little by chance, and a long one is fitted to other samples.
        rival = self._linear(0, _order(best))
        delay = best.candidate.first_lag if best.loss < rival.loss and best.beats(rival, self.split.in_sample) else 0
        self.fitters = [self._prepare(delay)[1]]  # the budget is for the search at this delay
        return delay

    def _shifted(self, best: Merit) -> Merit:
        """Move the dead time while that pays, and give up any looking ahead that does not pay clearly."""
        for direction in (-1, 1):
            step = direction
            while (delay := best.candidate.first_lag + step) >= self.earliest and self._goes_on(best):
                signals, fitter = self._prepare(delay)
                old = _candidate(best)
                system = estimation.carried_over(old.fit.system, old.fitter, fitter)
                other = self._merit(StateSpaceCandidate(signals, fitter, fitter.refine(fitter.with_gains(system), 10)))
                fitter.reference = fitter.reference or _candidate(other).fit.system
                needless = direction > 0 >= delay and not best.beats(other, self.split.in_sample, ahead=True)
                if needless or (self._pays(other, best) and other.gain(best) >= SLACK):
                    best, step = other, step + direction
                elif step == direction:
                    break
                else:  # the stride went too far
                    step = direction
        return best

    def _prepare(self, delay: int) -> tuple[Signals, StateSpaceFitter]:
        if delay not in self.prepared:
            signals = Signals(self.task, delay)
            self.prepared[delay] = signals, signals.searcher()
            self.fitters.append(self.prepared[delay][1])
        return self.prepared[delay]

    def _linear(self, delay: int, order: int) -> Merit:
        if (delay, order) not in self.linear:
            signals, fitter = self._prepare(delay)
            self.linear[delay, order] = self._merit(
                StateSpaceCandidate(signals, fitter, fitter.linear(order, random=1))
            )
        return self.linear[delay, order]

    def _merit(self, candidate: StateSpaceCandidate) -> Merit:
        merit = Merit.of(candidate, self.split)
        fitted, chosen = 10 * np.log10([candidate.fit.error, np.exp(merit.loss)])
        log.debug(
            "%.2f dB, %.2f fitted, %.2f spent: delay %d, %s",
            chosen,
            fitted,
            self.spent,
            candidate.first_lag,
            candidate.choices(),
        )
        return merit

    def _pays(self, merit: Merit, rival: Merit) -> bool:
        if self.split.in_sample:
            # A step shows about one time constant clearly. More would take up the plant's nonlinearity or drift.
            shown = _order(merit) <= max(_order(rival), 1.5 + self.changes)
            return merit.beats(rival, in_sample=True) and (shown or merit.gain(rival) > np.log(100))
        return merit.gain(rival) > SLACK / 2 + PRICE * merit.growth(rival) + merit.luck(rival) / 2

    def _goes_on(self, best: Merit, share: float = 1.0) -> bool:
        return self.spent < share and _candidate(best).fit.error > 1e6 * EXACT


def _candidate(merit: Merit) -> StateSpaceCandidate:
    assert isinstance(merit.candidate, StateSpaceCandidate)
    return merit.candidate


def _order(merit: Merit) -> int:
    return _candidate(merit).fit.system.order


def _sizes(merit: Merit) -> tuple[int, int]:
    return _order(merit), _candidate(merit).fit.system.curves
