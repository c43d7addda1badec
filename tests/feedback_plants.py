"""Random stable plants with curves in the loop, simulated in plain NumPy."""

import numpy as np
from scipy.linalg import block_diag

CURVES = (np.tanh, lambda z: np.sqrt(z * z + 0.25), lambda z: z / (1 + z * z), lambda z: np.logaddexp(0, 2 * z) / 2)


def random_plant(generator, order, curves):
    """A function from white input of unit power to the output. The loop's gain is below 1, so it is stable."""
    blocks = []
    while (room := order - sum(map(len, blocks))) > 0:
        radius, angle = generator.uniform(0.3, 0.97), generator.uniform(0.05, 2.0)
        turn = [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
        blocks.append(radius * np.array(turn if room > 1 and generator.random() < 0.6 else [[1.0]]))
    a = block_diag(*blocks)
    sizes = np.sqrt(1 - np.sum(a**2, axis=1))  # so that each state has about unit variance
    b, e = sizes * generator.normal(size=order), sizes[:, None] * generator.normal(size=(order, curves))
    z = generator.normal(size=(curves, order + 1))
    z *= 1.5 / np.linalg.norm(z, axis=1, keepdims=True)
    c, f = generator.normal(size=order + 1) * np.r_[np.ones(order), 0.3], 0.3 * generator.normal(size=curves)
    circle = np.exp(1j * np.linspace(0, np.pi, 400))[:, None, None]
    if curves:
        loop = np.linalg.norm(z[:, :order] @ np.linalg.solve(circle * np.eye(order) - a, e[None]), 2, axis=(1, 2)).max()
        e *= min(0.9 / loop, 1)
    shapes = [CURVES[k] for k in generator.integers(len(CURVES), size=curves)]

    def plant(x):
        v, y = np.zeros(order + 1), np.empty(len(x))
        for n, v[-1] in enumerate(x):
            w = np.array([shape(value) for shape, value in zip(shapes, z @ v, strict=True)])
            y[n] = c @ v + f @ w
            v[:-1] = a @ v[:-1] + b * v[-1] + e @ w
        return y

    return plant
