"""The network's equations in plain NumPy, one sample at a time, with nothing shared with the kernels."""

import numpy as np


def linear_tanh(s, a):
    """Equation (12) and its derivatives by s and by a."""
    u = (abs(s) - a) / (1 - a)
    t, inside = np.tanh(u), abs(s) <= a
    value = np.where(inside, s, np.sign(s) * (a + (1 - a) * t))
    return (value, np.where(inside, 1, 1 - t**2), np.where(inside, 0, np.sign(s) * (1 - t + (u - 1) * (1 - t**2))))


def train(taps, x, d, step, window, reading, normalised=False, a=0.2, activation_step=None):
    """Temporal backpropagation with a linear output layer. Returns the errors, taps, biases and curves."""
    w = [layer.copy() for layer in taps]
    layers, pad = len(w), sum(layer.shape[2] for layer in w)
    b = [np.zeros(len(layer)) for layer in w]
    a = [np.full(len(layer), a) for layer in w]
    k = [min(window or pad, layer.shape[2]) for layer in w]
    lag = [sum(count - 1 for count in k[layer + 1 :]) for layer in range(layers)]
    length = 2 * pad + len(x)
    z = [np.vstack([np.zeros((2 * pad, x.shape[1])), x])] + [np.zeros((length, len(layer))) for layer in w]
    by_s = [np.ones((length, len(layer))) for layer in w]  # at rest s = 0, on the straight part
    by_a, delta = ([np.zeros((length, len(layer))) for layer in w] for _ in range(2))
    errors = []

    def past(layer, m):
        return z[layer][m - np.arange(w[layer].shape[2])].T

    for n in range(2 * pad, length):
        for j in range(layers):
            s = b[j] + np.einsum("uik,ik->u", w[j], past(j, n))
            z[j + 1][n], by_s[j][n], by_a[j][n] = linear_tanh(s, a[j]) if j < layers - 1 else (s, 1, 0)
        e = d[n - 2 * pad] - z[-1][n]
        errors.append(e)

        moves, above = {}, {}
        for j in reversed(range(layers)):
            if j == layers - 1:
                arriving = {n: e}
            elif reading == "exact":
                arriving = {
                    m: sum(above[m + i] @ w[j + 1][:, :, i] for i in range(k[j + 1]) if m + i in above)
                    for m in range(n - lag[j], n + 1)
                }
            else:
                m, way = (n - lag[j], 1) if reading == "wan" else (n, -1)
                arriving = {m: sum(delta[j + 1][m + way * i] @ w[j + 1][:, :, i] for i in range(k[j + 1]))}
            above = {m: value * by_s[j][m] for m, value in arriving.items()}
            for m, value in above.items():
                delta[j][m] = value
            moves[j] = (
                sum(value[:, None, None] * past(j, m) for m, value in above.items()),
                sum(above.values()),
                sum(value * by_a[j][m] for m, value in arriving.items()),
            )

        mu = step
        if normalised and reading == "exact":
            mu *= e @ e / sum(np.sum(part**2) for move in moves.values() for part in move)
        elif normalised:  # one hidden unit
            ages = n - np.arange(k[1])
            heard = 1 + np.sum(past(0, n - lag[0] * (reading == "wan")) ** 2)
            power = w[1][0, 0, : k[1]] ** 2 @ (by_s[0][ages, 0] ** 2 * heard + by_a[0][ages, 0] ** 2)
            mu /= 1 + np.sum(past(1, n) ** 2) + power
        for j, (on_taps, on_biases, on_curves) in moves.items():
            w[j] += mu * on_taps
            b[j] += mu * on_biases
            a[j] = np.clip(a[j] + mu * (activation_step or step) / step * on_curves, 0, 0.95)
    return np.array(errors), w, b, a
