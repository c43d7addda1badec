"""The Kalman filter of a `Disturbance`, and the tests of its innovations for a change of the plant."""

from typing import NamedTuple

import numpy as np

from tapwise.engine.arrays import Array, State
from tapwise.engine.compiler import part
from tapwise.engine.kernel import Kernel
from tapwise.engine.vectors import dot, row
from tapwise.model.disturbance import Disturbance

TRUSTED = 32  # samples after a known target, for which the model's own error is foreseen
RECENT, NEVER = 8, 1 << 40
# Page's cumulative sums test for a gain that is this share more or less, and for so many times the error's variance.
GAIN_CHANGE, VARIANCE_CHANGE = 0.1, 6.0
MOST_EVIDENCE, ALARM = 3.0, 40.0  # log-likelihood ratios: of one sample, so that no outlier is a change, and in all


@part
class Tracker(NamedTuple):
    """Of one channel. It predicts `ahead` samples from its last."""

    poles: Array
    noise: float
    variance: float
    settled: float  # the variance that a prediction tends to
    ahead: int
    reading: Array  # of the state, in the error so many samples later
    carried: Array  # of what enters at each of the first samples on the way there
    entering: float  # the variance of the noise that enters on the way
    errors: Array  # the state: the last errors, newest first
    swings: Array  # the same for y about its mean, which is how a change of gain would show
    covariance: Array
    column: Array  # scratch
    drift: Array  # a constant that enters besides, and the recent mean of the innovations without it
    sums: Array  # the three cumulative sums
    clock: Array  # the samples so far, those since the last known target, where each sum last was zero, and the change

    def foresee(self, foreseen: Array, channel: int, start: int) -> tuple[float, float]:
        """The error and its variance, `ahead` samples after the one before `start`."""
        age, error, variance = self.clock[1], dot(self.reading, self.errors), self.entering
        if age >= NEVER:
            return 0.0, self.variance
        for k in range(min(self.carried.size, TRUSTED - age)):
            error += self.carried[k] * (foreseen[start + k, channel] + self.drift[0])
        for k in range(self.poles.size):
            variance += self.reading[k] * dot(row(self.covariance, k), self.reading)
        if age + self.ahead > TRUSTED:
            variance = max(variance, variance / self.settled * self.variance)
        return error, min(max(variance, 0.0), self.variance)

    def advance_errors(self, foreseen: float) -> None:
        p, order = self.covariance, self.poles.size
        error, swing = dot(self.poles, self.errors), dot(self.poles, self.swings)
        for k in range(order):
            self.column[k] = dot(row(p, k), self.poles)
        for i in range(order - 1, 0, -1):
            self.errors[i], self.swings[i] = self.errors[i - 1], self.swings[i - 1]
            for j in range(order - 1, 0, -1):
                p[i, j] = p[i - 1, j - 1]
        for i in range(1, order):
            p[0, i] = p[i, 0] = self.column[i - 1]
        p[0, 0] = max(dot(self.column, self.poles), 0.0) + self.noise
        self.errors[0] = error + (foreseen + self.drift[0] if self.clock[1] < TRUSTED else 0.0) + 1e-150 - 1e-150
        self.swings[0] = swing + 1e-150 - 1e-150  # which keeps a decayed state clear of slow subnormal numbers
        self.clock[0] += 1
        self.clock[1] += 1

    def measure_error(self, error: float, swing: float) -> None:
        p, order, variance = self.covariance, self.poles.size, self.covariance[0, 0]
        innovation, signature = error - self.errors[0], swing - self.swings[0]
        for k in range(order):
            self.column[k] = p[k, 0]
        for i in range(order):
            gain = self.column[i] / variance
            self.errors[i] += gain * innovation
            self.swings[i] += gain * signature
            for j in range(order):
                p[i, j] -= gain * self.column[j]
        share = self.noise / variance  # of the innovation that entered at this sample
        drift = self.drift[0]
        self.follow_drift(share * innovation)
        innovation, self.clock[1] = innovation + drift, 0  # the tests must not be blind to it
        shift = GAIN_CHANGE * signature
        self.weigh_change(0, shift * (innovation - shift / 2) / variance)
        self.weigh_change(1, -shift * (innovation + shift / 2) / variance)
        self.weigh_change(2, (innovation**2 / variance * (1 - 1 / VARIANCE_CHANGE) - np.log(VARIANCE_CHANGE)) / 2)

    def follow_drift(self, innovation: float) -> None:
        """Far from the data a model errs to one side. What chance could give of that is ignored."""
        self.drift[1] += (innovation + self.drift[0] - self.drift[1]) / RECENT
        square = self.drift[1] ** 2
        self.drift[0] = self.drift[1] * (1 - self.noise / square) if square > self.noise else 0.0

    def weigh_change(self, test: int, evidence: float) -> None:
        if self.sums[test] == 0:
            self.clock[2 + test] = self.clock[0] - 1
        self.sums[test] = max(self.sums[test] + min(evidence, MOST_EVIDENCE), 0.0)
        if self.sums[test] > ALARM and self.clock[5] == NEVER:
            self.clock[5] = self.clock[2 + test]

    def _changed_at(self) -> int:
        return int(self.clock[5])

    def _state(self) -> State:
        return {name: getattr(self, name) for name in ("errors", "swings", "covariance", "drift", "sums", "clock")}


@Kernel
def track(tracker: Tracker, channel: int, centre: float, y: Array, d: Array, foreseen: Array, found: Array) -> None:
    """Fill found[0] with the predicted targets and found[1] with their variances, from sample `ahead` - 1 on."""
    for n in range(len(y)):
        later = n + tracker.ahead - 1
        if later < len(y):
            error, variance = tracker.foresee(foreseen, channel, n)
            found[0, later, channel], found[1, later, channel] = y[later, channel] + error, variance
        tracker.advance_errors(foreseen[n, channel])
        if not np.isnan(d[n, channel]):
            tracker.measure_error(d[n, channel] - y[n, channel], y[n, channel] - centre)


def tracker(disturbance: Disturbance, channel: int, ahead: int) -> Tracker:
    from scipy.linalg import toeplitz
    from scipy.signal import lfilter

    poles, noise, variance = (each[channel] for each in (disturbance.poles, disturbance.noise, disturbance.variance))
    order = len(poles)
    impulse = lfilter([1.0], np.r_[1, -poles], np.eye(1, max(ahead, 8192) + order)[0])
    covariance = noise * toeplitz([impulse[k:] @ impulse[: len(impulse) - k] for k in range(order)])
    before = np.r_[np.zeros(order), impulse][ahead : ahead + order][::-1]  # impulse[ahead - 1], and back from there
    return Tracker(
        poles=poles.copy(),
        noise=float(noise),
        variance=float(variance),
        settled=float(covariance[0, 0]),
        ahead=ahead,
        reading=np.array([poles[k:] @ before[: order - k] for k in range(order)]),
        carried=impulse[:ahead][::-1][:TRUSTED].copy(),
        entering=float(noise * impulse[:ahead] @ impulse[:ahead]),
        errors=np.zeros(order),
        swings=np.zeros(order),
        covariance=covariance * max(variance / covariance[0, 0], 1),
        column=np.zeros(order),
        drift=np.zeros(2),
        sums=np.zeros(3),
        clock=np.array([0, NEVER, 0, 0, 0, NEVER]),
    )
