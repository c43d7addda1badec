"""Predictions of how adaptive filters learn, without simulating them. See docs/theory.md."""

from tapwise.theory.linear import (
    LinearPrediction,
    lms,
    lms_largest_step,
    lms_misadjustment,
    lms_safe_step,
    nlms,
    nlms_largest_step,
    nlms_misadjustment,
)
from tapwise.theory.log_flow import Basins, log_basins, log_transit_time
from tapwise.theory.log_learning import BreakdownError, LogPrediction, log_filter
from tapwise.theory.log_steady import (
    StationaryPoint,
    log_equivalent_step,
    log_largest_step,
    log_optimum,
    log_safe_step,
    log_stationary_points,
    log_steady_state,
    log_step_for,
)
from tapwise.theory.product import product_excess_mse, product_step_for
from tapwise.theory.wiener import WienerSolution, wiener_solution

__all__ = [
    "Basins",
    "BreakdownError",
    "LinearPrediction",
    "LogPrediction",
    "StationaryPoint",
    "WienerSolution",
    "lms",
    "lms_largest_step",
    "lms_misadjustment",
    "lms_safe_step",
    "log_basins",
    "log_equivalent_step",
    "log_filter",
    "log_largest_step",
    "log_optimum",
    "log_safe_step",
    "log_stationary_points",
    "log_steady_state",
    "log_step_for",
    "log_transit_time",
    "nlms",
    "nlms_largest_step",
    "nlms_misadjustment",
    "product_excess_mse",
    "product_step_for",
    "wiener_solution",
]
