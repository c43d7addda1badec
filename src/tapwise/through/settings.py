"""What `through=` does to a filter's other settings."""

import dataclasses
from typing import Any

from tapwise.rules import Gradient, Kalman, Rule
from tapwise.rules.base import Usual
from tapwise.through.plant import Plant, as_setting

USUAL_STEP = 0.1


def plant_of(filter: Any) -> Plant:
    """For a filter that is being made. Its `through` becomes a copy, and its default step is lowered.

    The textbook equations are stable for any input only below about 1 / delay. With the delay compensated any step
    is, but weights that jitter spread the drive's power, and a wrong model of the plant feeds that back.
    """
    filter.through = as_setting(filter.through)
    plant = Plant(filter.through)
    _check_rule(filter._rule(), plant)
    step = USUAL_STEP if filter.traits.scale_free else min(USUAL_STEP, 1 / (2 + 2 * plant.delay))
    if isinstance(getattr(filter, "step", None), Usual):
        filter.step = step
    elif isinstance(getattr(getattr(filter, "rule", None), "step", None), Usual):
        filter.rule = dataclasses.replace(filter.rule, step=step)
    return plant


def _check_rule(rule: Rule, plant: Plant) -> None:
    if isinstance(rule, Gradient):
        for name in ("vary", "window", "reading"):
            if getattr(rule, name) != getattr(Gradient, name):
                raise ValueError(f"{name} cannot be used with through")
    elif plant.targets > 1 and not isinstance(rule, Kalman):
        raise ValueError(f"through has {plant.targets} outputs, which needs a rule of LMS, NLMS, RLS or Kalman")
