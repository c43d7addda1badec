"""Steady state of the linear multi-layer network, whose gain is the product of its layers' weights.

With equal layers it is locally LMS with the step `step * layers * |gain|^(2 - 2 / layers)`. So layers and
step are not interchangeable as in the log filter, which is this network's limit in depth.
"""

from tapwise.theory.checks import check_gain, check_layers, check_not_negative, check_positive


def product_excess_mse(
    gain: float, step: float, *, layers: int, input_power: float = 1.0, noise_power: float = 1.0
) -> float:
    """Steady excess MSE of one tap whose layers have equal magnitudes, for white Gaussian input."""
    check_positive(step=step)
    check_not_negative(noise_power=noise_power)
    leverage = _leverage(gain, layers, input_power)
    effective = step * leverage
    if 3 * effective >= 2:
        raise ValueError(f"step {step} has no steady state: it must be below {2 / (3 * leverage):.6g}")
    return noise_power * effective / (2 - 3 * effective)


def product_step_for(
    gain: float, excess_mse: float, *, layers: int, input_power: float = 1.0, noise_power: float = 1.0
) -> float:
    """The step whose steady excess MSE is `excess_mse`: the inverse of `product_excess_mse`."""
    check_positive(excess_mse=excess_mse, noise_power=noise_power)
    return 2 * excess_mse / (noise_power + 3 * excess_mse) / _leverage(gain, layers, input_power)


def _leverage(gain: float, layers: int, input_power: float) -> float:
    """The equivalent LMS step times input power, per unit of the network's step."""
    check_gain(gain)
    check_layers(layers=layers)
    check_positive(input_power=input_power)
    return layers * abs(gain) ** (2 - 2 / layers) * input_power
