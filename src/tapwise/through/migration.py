"""The state of a `Loop` in format 2, as the present one would have saved it."""

from typing import Any

import numpy as np

from tapwise.engine.arrays import State
from tapwise.runtime.migration import upgraded_playback
from tapwise.through.plant import Plant


def upgraded_loop(state: State, plant: Plant, fresh: State) -> State:
    """`fresh` is the state of a new loop of the same filter, which gives what the old one lacks."""
    heard = state.get("plant", {})
    heard = _paths(heard) if plant.is_path else upgraded_playback(heard, plant.stages)
    old, new = _learner(state["learner"]), fresh["learner"]
    if "race" in old:
        learner = old | {"members": {k: _merged(new["members"]["0"], each) for k, each in old["members"].items()}}
    elif "race" in new:  # a linear filter had no supervisor
        learner = _merged(new, {"members": {"0": old}})
    else:
        learner = _merged(new, old)
    return state | {"plant": heard, "learner": learner}


def _merged(fresh: State, saved: State) -> State:
    nested = {name: _merged(fresh[name], item) for name, item in saved.items() if isinstance(fresh.get(name), dict)}
    return fresh | saved | nested


def _paths(state: State) -> State:
    """Each output of a bank of FIR filters kept the same past input, and two samples more than it needed."""
    return {"0": np.asarray(state["0"])[2:]}


def _learner(state: Any) -> Any:
    if not isinstance(state, dict):
        return state
    state = {name: _learner(item) for name, item in state.items()}
    if "references" in state:
        state["references"] = {name: _paths(each) for name, each in state["references"].items()}
    if "states" in state:  # of a plant with poles, with their derivatives beside them
        bundles = np.asarray(state.pop("states"))
        state |= {"state": bundles[:, 0], "changes": bundles[:, 1:]}
    return state
