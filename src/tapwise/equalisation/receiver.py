"""The equaliser's work: an FIR filter under the usual rules, whose target is a training symbol or its own decision.

Each symbol is formed a fixed latency after its samples arrive, so the filter's window can be placed about any
channel delay. The recent samples are kept, and a lock is acquired by running over them again with RLS:

- while there is no lock, by the modulus criterion, which may open the eye;
- after a run of training or of locked decisions, once for each of several places of the window. The best is kept.

RLS goes on for a while after that, and then NLMS tracks the channel. Ages count back from the symbol being formed.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tapwise.engine.arrays import Array, Scalar, State, fields_of, record
from tapwise.engine.compiler import part, shared
from tapwise.engine.delay_line import DelayLine, delay_line
from tapwise.engine.kernel import Kernel
from tapwise.engine.meter import FLOOR, Meter, meter
from tapwise.engine.scalars import like, resized, square, times
from tapwise.engine.vectors import copy, dot, energy, fill
from tapwise.equalisation.carrier import Carrier, carrier, phasor
from tapwise.equalisation.constellation import Constellation, constellation
from tapwise.rules import Gradient, Kalman
from tapwise.rules.base import Problem
from tapwise.structures.fir import FIR, fir

# Where the target comes from: a symbol that is known, the decision, the modulus criterion, or the output itself.
KNOWN, DECISION, MODULUS, OUTPUT = range(4)
HOLD, NLMS, RLS = range(3)  # how it learns

# Lengths, in symbols for each weight.
LEAST_TRAINING, MOST_TRAINING = 2, 16  # by which the window is placed
FIRST_BLIND, HISTORY = 8, 64  # a blind start is tried on this many, and then on twice as many each time
RLS_MEMORY, WARM_UP = 32, 4

OPEN, LOST = 0.6, 0.85  # shares of a closed eye's error, below which a lock is gained and above which it is lost
MEMORY = 128  # symbols, over which powers are averaged
FADED = (
    0.25  # less power than this from the feedforward taps is no signal. Fed-back decisions could sustain themselves.
)
MODULUS_PASSES = 4
LARGEST_ERROR = 2.0  # that is learned from, so that a click moves nothing far
SEARCH_BANDWIDTH = 0.05  # of the phase loop while the window is placed, so that it pulls in a large offset


@part
class Receiver(NamedTuple):
    fir: FIR  # the feedforward taps, then the feedback taps. Its line is a movable window on `samples`.
    rls: Any
    nlms: Any
    meter: Meter  # only tells the rules the signal's level
    constellation: Constellation
    carrier: Carrier
    samples: DelayLine
    symbols: DelayLine  # known or decided, from `latency` symbols ahead
    given: DelayLine  # 1 for each symbol that is known
    covered: Array  # the samples that the fed-back symbols stand in for
    saved_weights: Array
    errors: Array
    status: Array
    taps: int
    samples_per_symbol: int
    latency: int  # symbols
    history: int  # symbols
    bandwidth: float

    def form_symbol(self, age: int, source: int, rule: int, bandwidth: float) -> tuple[Scalar, Scalar, int]:
        """Filter, follow the carrier and learn. Returns the output, its error and the index of the nearest point."""
        now, phase = self.status[0], like(self.errors, self.carrier.loop[0].phase)
        newest = (age + self.latency + 1) * self.samples_per_symbol - 1 - now.lookahead
        self.fir.line.head[0] = self.samples.head[0] + newest
        window, symbols = self.fir.jacobian(0), self.symbols.past(age + self.latency, 1 + self.covered.size)
        # Past symbols follow the samples in the window, at the samples' level and phase.
        level = times(phase, now.rms if source in (KNOWN, DECISION) else 0.0)
        for k in range(self.covered.size):
            self.covered[k], window[self.taps + k] = window[self.taps + k], symbols[1 + k] * level

        forward = total = dot(self.fir.weights, window)
        for k in range(self.taps, window.size):
            forward -= self.fir.weights[k] * window[k]
        now.power += (square(forward) - now.power) * (1 / MEMORY)
        output = target = total * phase.conjugate()
        decision = self.constellation.decide(output)
        if source == DECISION:
            target = symbols[0] = self.constellation.points[decision]
        elif source == KNOWN:
            target = symbols[0]
        elif source == MODULUS:
            target = self.constellation.modulus_target(output)
        error = target - output
        if square(error) > LARGEST_ERROR**2:
            error = resized(error, LARGEST_ERROR)
        self.carrier.steer((target * error.conjugate()).imag, bandwidth)

        self.errors[0] = error * phase
        if rule == NLMS:
            self.nlms.update(self.fir, self.errors, self.meter)
        elif rule == RLS:
            self.rls.update(self.fir, self.errors, self.meter)
        for k in range(self.covered.size):
            window[self.taps + k] = self.covered[k]
        return output, error, decision

    def receive_symbol(self, learning: bool) -> tuple[Scalar, Scalar]:
        """Returns the output for the symbol that is now due, and the decision."""
        now, known = self.status[0], self.given.past(self.latency, 1)[0] > 0
        if learning and not now.rms:
            self.begin()
        present = now.power > FADED
        rule = (RLS if now.settling else NLMS) if learning and (known or present) else HOLD
        output, error, decision = self.form_symbol(0, KNOWN if known else DECISION, rule, self.bandwidth)
        now.error += (square(error) - now.error) * (1 / MEMORY)
        now.locked = present and now.error < (LOST if now.locked else OPEN) * self.constellation.closed_eye
        if learning and now.rms:
            now.settling = max(now.settling - 1, 0)
            self.supervise(known)
        return times(output, self.constellation.unit), self.constellation.originals[decision]

    def supervise(self, known: bool) -> None:
        """Place the window after training or a new lock, and start blind when there has been neither for long."""
        now, size = self.status[0], self.fir.weights.size
        now.run = now.run + 1 if known else 0
        now.steady = now.steady + 1 if now.locked else 0
        now.unlocked = 0 if known or now.locked else now.unlocked + 1
        now.placed &= now.locked
        now.trusted |= now.locked or known
        enough, reliable = MOST_TRAINING * size, 0
        if now.run == enough or (known and not self.given.past(self.latency - 1, 1)[0]):
            reliable, now.run = now.run, 0
        elif now.steady == enough:
            reliable = enough
        if reliable >= LEAST_TRAINING * size and not now.placed:
            _place_window(self, reliable)
        if not now.unlocked:
            now.next_attempt = FIRST_BLIND * size
        elif now.unlocked == now.next_attempt:
            self.start_blind(min(now.unlocked, self.history))
            now.next_attempt += min(now.unlocked, self.history)

    def begin(self) -> None:
        """At the first signal: pass the samples through until more is known, or let RLS learn from training."""
        now = self.status[0]
        self.measure_level(0)
        if now.rms:
            self.fir.weights[now.lookahead] = 1 / now.rms
            self.restart_rls()
            now.settling = self.history if self.given.past(self.latency, 1)[0] else 0

    def measure_level(self, symbols: int) -> None:
        samples = self.samples.past(0, (symbols + self.latency + 1) * self.samples_per_symbol)
        power = energy(samples) / samples.size
        self.status[0].rms, self.meter.levels[0].floor = math.sqrt(power), FLOOR * power

    def restart_rls(self) -> None:
        self.rls.covariance.restart(1 / self.meter.levels[0].floor)

    def try_window(self, lookahead: int, count: int, turn: complex, bandwidth: float) -> float:
        """Learn the last symbols afresh with the window at this place, and return the error."""
        self.status[0].lookahead, self.carrier.loop[0].turn = lookahead, turn
        fill(self.fir.weights, 0)
        self.restart_rls()
        return _replay(self, count, KNOWN, RLS, bandwidth)

    def start_blind(self, count: int) -> None:
        """If the eye stays closed, weights that once worked are put back: the signal may only have faded."""
        now, loop, points = self.status[0], self.carrier.loop[0], self.constellation
        before = now.rms, self.meter.levels[0].floor, now.power, now.lookahead, loop.phase, loop.turn
        copy(self.saved_weights, self.fir.weights)
        self.measure_level(count)
        error = math.inf
        if now.rms:
            # Each attempt starts from another single tap, since some lead to a delay that equalises poorly.
            place = (0.5 + 0.618 * now.attempts) % 1
            now.attempts += 1
            now.lookahead = self.taps - 1
            fill(self.fir.weights, 0)
            self.fir.weights[int((0.2 + 0.6 * place) * self.taps)] = 1 / now.rms
            for _ in range(MODULUS_PASSES):
                self.restart_rls()
                _replay(self, WARM_UP * self.fir.weights.size, OUTPUT, RLS, 0.0)
                _replay(self, count, MODULUS, RLS, SEARCH_BANDWIDTH if points.real else 0.0)
            loop.phase = loop.turn = 1
            _replay(self, count, OUTPUT, HOLD, 0.0)
            self.carrier.tune(count, points.symmetry, points.moment)
            self.choose_phase(count)
            error = _replay(self, count, DECISION, RLS, self.bandwidth)
        if error < OPEN * points.closed_eye or (now.rms > 0 and not now.trusted):
            now.error, now.settling = error, self.history
        else:
            now.settling = 0
            now.rms, self.meter.levels[0].floor, now.power, now.lookahead, loop.phase, loop.turn = before
            copy(self.fir.weights, self.saved_weights)

    def choose_phase(self, count: int) -> None:
        """The tone leaves several phases possible, and the inner rings of a constellation may suit only some."""
        loop, symmetry = self.carrier.loop[0], self.constellation.symmetry
        first, turn, best, least = loop.phase, loop.turn, loop.phase, math.inf
        for k in range(symmetry):
            loop.phase = phase = first * phasor(2 * math.pi * k / symmetry)
            error = _replay(self, count, DECISION, HOLD, 0.0)
            if error < 0.99 * least:  # so that rounding never chooses among equals
                best, least = phase, error
        loop.phase, loop.turn = best, turn

    def _rest(self) -> None:
        for line in (self.samples, self.symbols, self.given):
            line.buffer[:] = 0
        for name in ("filled", "waiting", "run", "steady", "unlocked", "placed"):
            self.status[name] = 0

    def _verify(self) -> None:
        now = self.status[0]
        limits = {
            "filled": self.samples_per_symbol - 1,
            "waiting": self.latency,
            "lookahead": 2 * self.taps - 2,
            "run": MOST_TRAINING * self.fir.weights.size - 1,
        }
        if (
            not all(0 <= now[name] <= limit for name, limit in limits.items())
            or min(now["attempts"], now["unlocked"]) < 0
        ):
            raise ValueError("its counts are impossible")

    def _state(self) -> State:
        lines = {name: getattr(self, name)._state() for name in ("samples", "symbols", "given")}
        learned = {"weights": self.fir.weights, "rls": self.rls._state(), "carrier": fields_of(self.carrier.loop)}
        return lines | learned | fields_of(self.status) | {"floor": fields_of(self.meter.levels)["floor"]}


@shared
def _replay(receiver: Receiver, count: int, source: int, rule: int, bandwidth: float) -> float:
    """Run over the last symbols again. Returns the error's power in their later half."""
    total = 0.0
    for index in range(count):
        output, error, _ = receiver.form_symbol(count - 1 - index, source, rule, bandwidth)
        if source == OUTPUT:
            receiver.carrier.note_output(index, output, receiver.constellation.symmetry)
        if index >= count // 2:
            total += square(error)
    return total / (count - count // 2)


@shared
def _place_window(receiver: Receiver, count: int) -> None:
    """Learn the last symbols with the window at its best place, which is sought in ever finer steps."""
    now, loop, last = receiver.status[0], receiver.carrier.loop[0], 2 * receiver.taps - 2
    receiver.measure_level(count)
    if not now.rms:
        return
    best, least, best_turn = 0, math.inf, loop.turn if now.locked else 1 + 0j
    low, high, step = 0, last, max(receiver.taps // 4, 1)
    while step:
        turn = best_turn
        for lookahead in range(low, high + 1, step):
            if 0 <= lookahead <= last and (lookahead != best or least == math.inf):
                error = receiver.try_window(lookahead, count, turn, SEARCH_BANDWIDTH)
                if error < least:
                    best, least, best_turn = lookahead, error, loop.turn
        step = (step + 1) // 2 if step > 1 else 0
        low, high = best - step, best + step
    now.error = receiver.try_window(best, count, best_turn, receiver.bandwidth)
    now.locked = now.placed = now.error < LOST * receiver.constellation.closed_eye
    now.settling = receiver.history


@Kernel
def receive(
    receiver: Receiver, samples: Array, training: Array, output: Array, decisions: Array, learning: bool
) -> int:
    """Take samples, and return how many symbols were written.

    `training` begins with the first symbol whose samples this call completes. NaN is a symbol that is not known.
    """
    now, arrived, written = receiver.status[0], 0, 0
    for n in range(samples.size):
        receiver.samples.advance(1)[0] = samples[n]
        now.filled += 1
        if now.filled < receiver.samples_per_symbol:
            continue
        now.filled = 0
        known = arrived < training.size and square(training[arrived]) < math.inf
        symbol = times(training[arrived], 1 / receiver.constellation.unit) if known else like(samples, 0)
        receiver.symbols.advance(1)[0] = symbol
        receiver.given.advance(1)[0] = known
        arrived += 1
        if now.waiting < receiver.latency:
            now.waiting += 1
            continue
        output[written], decisions[written] = receiver.receive_symbol(learning)
        written += 1
    return written


def receiver(
    points: Array, taps: int, samples_per_symbol: int, feedback: int, step: float, bandwidth: float, dtype: np.dtype
) -> Receiver:
    size = taps + feedback
    history, latency = HISTORY * size, max((2 * taps - 2) // samples_per_symbol, 1)
    samples = delay_line((history + latency + 1) * samples_per_symbol + size, 1, dtype)
    structure = fir(size, 1, dtype)
    structure = structure._replace(line=structure.line._replace(buffer=samples.buffer))
    levels = meter(relative=False, guarding=False)
    levels.levels["heard"] = history
    problem = Problem(structure, scale_free=True)
    # A regulariser as large as the usual power stops NLMS from learning the noise in a pause. It halves the step.
    nlms = Gradient(2 * step).compiled(problem)._replace(weight_count=size / FLOOR)
    status = record(
        filled=int,  # samples of the symbol that is arriving
        waiting=int,  # symbols that have arrived and are not yet formed
        lookahead=int,  # from a symbol's first sample to the newest in its window
        rms=float,  # of the samples when the lock was acquired, or 0 before any signal
        error=float,  # its recent power
        power=float,  # of what the feedforward taps give
        locked=bool,
        placed=bool,  # the window has been placed, and the lock has held since
        trusted=bool,  # it has been trained or locked
        settling=int,  # symbols for which RLS goes on
        run=int,  # of known symbols
        steady=int,  # symbols since the lock was gained
        unlocked=int,  # symbols since there was a lock or training
        next_attempt=int,  # that count at the next blind start
        attempts=int,
    )
    status["lookahead"], status["error"], status["next_attempt"] = taps - 1, 1, FIRST_BLIND * size
    return Receiver(
        fir=structure,
        rls=Kalman(forgetting=1 - 1 / (RLS_MEMORY * size)).compiled(problem),
        nlms=nlms,
        meter=levels,
        constellation=constellation(points, dtype),
        carrier=carrier(history),
        samples=samples,
        symbols=delay_line(history + latency + 1 + feedback, 1, dtype),
        given=delay_line(latency + 1, 1, np.float32),
        covered=np.zeros(feedback, dtype),
        saved_weights=np.zeros(size, dtype),
        errors=np.zeros(1, dtype),
        status=status,
        taps=taps,
        samples_per_symbol=samples_per_symbol,
        latency=latency,
        history=history,
        bandwidth=bandwidth,
    )
