"""A model's response to small signals, as the matrices of a state-space system."""

from typing import Any

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.model.playback import Series
from tapwise.model.stages import Chain, Matrices, StateEquations, Sum, interleaved, levels
from tapwise.structures.state_space.structure import LONGEST_SETTLING, SLOW

MOST_STATES = 8192  # A is dense, and then takes half a gigabyte
GLIMPSES = 64  # of the state after a step, from which an equilibrium is sought


def linearised(chain: Chain, level: Array, latency: int, samples: int) -> Matrices:
    """About a constant input, `latency` samples late, between interleaved channels. It learned from `samples`."""
    first, delay = chain.stages[0], chain.first_lag + latency
    paths = np.eye(len(interleaved(level)))[..., None]
    if isinstance(first, Sum):
        systems = [linearised(member, level, latency, samples) for member in first.members]
        weights = first.weights.reshape(len(systems), -1)
        return _in_parallel(systems, weights.repeat(len(systems[0][3]) // weights.shape[1], axis=1))
    if isinstance(first, StateEquations):
        state = None if np.array_equal(level, chain.resting_input) else _steady_state(first, level, samples)
        system = first.step(level, state).matrices
        return _in_series(_shift_register(paths, delay), system) if delay else system
    stage: Any
    for stage, entering in zip(chain.stages, levels(chain.stages, level), strict=False):
        paths = _convolved(stage.small_signal(entering), paths)
    return _shift_register(paths, delay)


def _convolved(second: Array, first: Array) -> Array:
    """Two banks of FIR filters, (outputs, inputs, taps), as one."""
    paths = np.zeros((len(second), first.shape[1], first.shape[2] + second.shape[2] - 1))
    for lag, gains in enumerate(first.transpose(2, 0, 1)):
        paths[..., lag : lag + second.shape[2]] += np.einsum("jmk,mi->jik", second, gains)
    return paths


def _shift_register(paths: Array, delay: int) -> Matrices:
    """The state is the past inputs, or the outputs' partial sums if those are fewer."""
    outputs, inputs, taps = paths.shape
    if outputs < inputs:
        a, c, b, d = _shift_register(paths.swapaxes(0, 1), delay)
        return a.T, b.T, c.T, d.T
    memory = max(delay + taps - 1, 1)  # SciPy's routines need a state
    _check_order(order := memory * inputs)
    gains = np.pad(paths, ((0, 0), (0, 0), (delay, memory + 1 - delay - taps))).swapaxes(1, 2)
    return np.eye(order, k=-inputs), np.eye(order, inputs), gains[:, 1:].reshape(outputs, order), gains[:, 0]


def _in_series(first: Matrices, second: Matrices) -> Matrices:
    (a1, b1, c1, d1), (a2, b2, c2, d2) = first, second
    a = np.block([[a2, b2 @ c1], [np.zeros((len(a1), len(a2))), a1]])
    return a, np.vstack([b2 @ d1, b1]), np.hstack([c2, d2 @ c1]), d2 @ d1


def _in_parallel(systems: list[Matrices], weights: Array) -> Matrices:
    """`weights` is (systems, outputs)."""
    from scipy.linalg import block_diag

    a, b, c, d = zip(*systems, strict=True)
    _check_order(sum(map(len, a)))
    weighted_c = [weight[:, None] * each for weight, each in zip(weights, c, strict=True)]
    return block_diag(*a), np.vstack(b), np.hstack(weighted_c), np.einsum("mj,mji->ji", weights, d)


def _check_order(order: int) -> None:
    if order > MOST_STATES:
        raise ValueError(
            f"the model's taps and delay would need {order:,} states, and linearise gives at most {MOST_STATES:,}: "
            "freeze().stages has the taps"
        )


def _steady_state(stage: StateEquations, level: Array, samples: int) -> Array:
    """The equilibrium under a constant input, stable or not. Integrators have none, so they stay as at rest."""
    from scipy.linalg import schur
    from scipy.optimize import root

    rest, edge = stage.resting_state, SLOW / max(samples, 256)
    if not len(stage.steepness):
        return rest
    _, vectors, integrators = schur(stage.linearised()[0], sort=lambda real, imag: np.hypot(1 - real, imag) < edge)
    settling = vectors[:, integrators:]
    if not settling.size:
        return rest

    def drift(t: Array) -> tuple[Array, Array]:
        state = rest + settling @ t
        step = stage.step(level, state)
        return settling.T @ (step.next_state - state), settling.T @ step.matrices[0] @ settling - np.eye(len(t))

    # Of several equilibria, the one wanted is where a step from rest leads, or the one that it circles.
    player, visited = Series([stage], stage.input_offset), []
    for _ in range(GLIMPSES):
        player.play(np.tile(level, (LONGEST_SETTLING // GLIMPSES, 1)))
        visited.append(player.players[0].state().copy())
    for start in (np.mean(visited[GLIMPSES // 2 :], axis=0), rest, *visited[::-1]):
        for method in ("hybr", "lm"):
            with np.errstate(all="ignore"):
                found = root(drift, np.nan_to_num(settling.T @ (start - rest)), jac=True, method=method, tol=1e-13)
            if abs(found.fun).max() < 1e-9 * min(1 + abs(found.x).max(), 1e3):
                return rest + settling @ found.x
    raise ValueError(f"the model has no steady state at an input of {np.squeeze(level)}")
