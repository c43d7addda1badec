"""Levenberg-Marquardt for any model, with a prior that weighs as much as the noise left does."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.fitting.parallel import in_parallel

ROUNDING = 1e-26  # an error power at which nothing is left to fit
FIRST_DAMPING = 1e-3

Start = TypeVar("Start")


class Objective(Protocol):
    """The cost |e|^2 + (|e|^2 / values) p' prior p of real parameters p, which `minimise` changes in place."""

    parameters: Array
    free: Array  # a mask of those that may change
    values: int  # the length of e

    def error(self) -> float:
        """|e|^2. It is NaN or infinite where the parameters are not acceptable."""

    def linearise(self) -> tuple[Array, Array]:
        """J'J and J'e, where J is the derivative of the model's output by p."""

    def prior(self) -> Array: ...

    def stiffness(self, gram: Array) -> Array:
        """The positive definite matrix that the damping multiplies, given J'J."""

    def constrain(self) -> None:
        """Bring the parameters back into their allowed range."""


class Descent(NamedTuple):
    error: float  # |e|^2 / values
    damping: float  # with which to go on
    iterations: int


def minimise(objective: Objective, iterations: int, tolerance: float = 1e-3, damping: float = FIRST_DAMPING) -> Descent:
    """Iterate, or stop once the last three steps together gain less than the share `tolerance`."""
    theta, free, values = objective.parameters, np.flatnonzero(objective.free), objective.values

    def among_free(matrix: Array) -> Array:
        return matrix if len(matrix) == len(free) else matrix.take(free, 0).take(free, 1)

    prior, error, done = among_free(objective.prior()), objective.error(), 0
    gains: list[float] = []
    while done < iterations and len(free) and error < np.inf:
        done += 1
        gram, gradient = objective.linearise()
        if not np.isfinite(gram.trace()):
            break
        stiffness = among_free(objective.stiffness(gram))
        penalty, start = error / values * prior, theta.copy()
        pull = penalty @ start[free]
        curvature, gradient = among_free(gram) + penalty, gradient[free] - pull
        cost = error + start[free] @ pull
        for _ in range(12):
            step, damping = _step(curvature, gradient, stiffness, damping)
            theta[:] = start
            theta[free] += step
            objective.constrain()
            tried, moved = objective.error(), theta[free]
            gain = cost - tried - moved @ penalty @ moved
            if gain > 0:  # Nielsen's rule: the better the quadratic model held, the less damping
                promised = step @ (2 * gradient - curvature @ step)
                damping *= max(0.2, 1 - (2 * min(gain / promised, 1) - 1) ** 3)
                break
            damping *= 4
        else:
            theta[:], damping = start, FIRST_DAMPING
            break
        error = tried
        gains.append(float(gain / cost))
        if error < ROUNDING * values or (len(gains) >= 3 and sum(gains[-3:]) < tolerance):
            break
    return Descent(error / values if error < np.inf else np.inf, damping, done)


def _step(curvature: Array, gradient: Array, stiffness: Array, damping: float) -> tuple[Array, float]:
    """The damped Gauss-Newton step, and the damping, which is raised until the matrix is positive definite."""
    from scipy.linalg.lapack import dposv

    damping = max(damping, 1e-15)
    while damping < 1e30:
        _, step, failed = dposv((curvature + damping * stiffness).T, gradient, lower=True, overwrite_a=True)
        if not failed:
            return step, damping
        damping *= 10
    return 0 * gradient, damping


def successive_halving(starts: list[Start], advance: Callable[[Start], float], samples: int = 0) -> Start:
    """The best of several starts. In each round `advance` takes each one further on so many samples, and returns
    its cost. If the samples are many, that happens in threads."""
    while len(starts) > 1:
        costs = in_parallel((partial(advance, start) for start in starts), samples)
        starts = [starts[k] for k in np.argsort(costs, kind="stable")[: (len(starts) + 1) // 2]]
    return starts[0]
