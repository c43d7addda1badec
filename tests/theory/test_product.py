import numpy as np
import pytest
from pytest import approx

from tapwise import theory


@pytest.mark.parametrize("layers", [1, 2, 4, 8, 32])
def test_steady_excess_matches_backpropagation(layers):
    rng = np.random.default_rng(0)
    step, excess = 0.0015 / layers, []
    weight = np.full(1000, 7 ** (1 / layers))  # equal layers stay equal
    for _ in range(3000):
        x, noise = rng.standard_normal((2, 1000)) * np.sqrt([[2], [0.5]])
        offset = 7 - weight**layers
        weight += step * x * (offset * x + noise) * weight ** (layers - 1)
        excess.append(2 * np.mean(offset**2))
    settings = {"layers": layers, "input_power": 2, "noise_power": 0.5}
    predicted = theory.product_excess_mse(7, step, **settings)
    assert predicted == approx(np.mean(excess[1000:]), rel=0.05)
    assert theory.product_step_for(7, predicted, **settings) == approx(step)


def test_great_depth_is_the_log_filter():
    deep = theory.product_excess_mse(7, 0.003 / 10**5, layers=10**5)
    assert deep == approx(theory.log_steady_state(7, 0.003).excess_mse, rel=0.005)


def test_a_divergent_step_is_refused():
    with pytest.raises(ValueError, match=r"below 0\.0476"):
        theory.product_excess_mse(7, 0.05, layers=2)
