import numpy as np

from tapwise.engine.kernel import Kernel
from tapwise.engine.scalars import tanh


@Kernel
def tabulate(u, values):
    for k in range(u.size):
        values[k] = tanh(u[k])


def test_tanh_is_exact_to_rounding_at_every_size():
    sizes = np.r_[0, np.geomspace(1e-300, 1e300, 2001), np.linspace(0, 25, 100_001), np.inf, np.nan]
    u = np.r_[sizes, -sizes]
    tabulate(u, values := np.empty_like(u))
    np.testing.assert_allclose(values, np.tanh(u), rtol=1e-15)
