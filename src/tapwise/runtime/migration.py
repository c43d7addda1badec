"""Files of earlier formats, as the present release would have saved them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tapwise.engine.arrays import State
from tapwise.engine.meter import LONGEST_EPOCH
from tapwise.model.stages import Stage, Taps
from tapwise.runtime.rescaling import TRANSIENT
from tapwise.runtime.supervisor import LISTENING, LONG_EPOCH, RACING, SHORT_EPOCH
from tapwise.signals.checks import Layout

# Until format 3 these filters had settings that could take only one value.
DROPPED_SETTINGS = {"FrequencyDomainFilter": ("bias", "through"), "AffineProjection": ("bias",), "IPNLMS": ("bias",)}


def upgraded_contents(contents: dict[str, Any]) -> dict[str, Any]:
    """Until format 3 the labels and findings lay in `about`. That stays as it was, since they may be the user's."""
    if contents["version"] >= 3:
        return contents
    for name in DROPPED_SETTINGS.get(contents["filter"]["class"], ()):
        contents["filter"]["settings"].pop(name, None)
    findings = {}
    for name, entry in contents["about"].items():
        match name, entry:
            case (
                ("identification", {"linear_parameters": _})
                | ("evidence", {"excerpt": _})
                | ("predistortion", {"captures": _})
                | ("curve_ranges", [[float(), float()], *_])
            ):
                findings[name] = entry
    labels = {name: entry for name, entry in contents["about"].items() if name in ("input", "target", "rate")}
    fitted = contents.get("fitted") or "identification" in findings
    return contents | {"labels": labels, "findings": findings, "fitted": fitted}


def upgraded_playback(state: State, stages: Sequence[Stage]) -> State:
    """Of a frozen model in format 2, whose filters did not keep the conjugates of their past input."""
    if isinstance(first := stages[0], Taps) and "0" in state:
        return state | {"0": first.heard(np.asarray(state["0"]))}
    return state


def upgraded_learner(state: State) -> State:
    """Of a single learner. Format 1 kept no peaks, so they are estimated from its energies."""
    old = state["levels"]
    guarding = bool(old["floor"])
    target = max(old["target"] * guarding, old["target_energy"] / max(old["count"], 1))
    new = {
        "error_rms": old["spread"],
        "input_peak": old["limit"] / 1e12,
        "target_peak": 9 * target,
        "credit": float(LONGEST_EPOCH * (old["proven"] or not guarding)),
    }
    return {**state, "levels": {**old, **new}}


def upgraded_race(state: State, memory: int, unknowns: int) -> State:
    """Of a nonlinear filter."""
    if "race" not in state:
        return upgraded_learner(state)
    old, members = state["race"], {name: upgraded_learner(member) for name, member in state["members"].items()}
    for member in members.values():
        member["levels"]["samples"] = old["samples"]
    epoch = (SHORT_EPOCH + memory, SHORT_EPOCH, LONG_EPOCH)[old["phase"]]
    length = SHORT_EPOCH * max(unknowns, 20)
    new = {"epoch": epoch, "length": length, "leading": old["leader"], "races": old["laps"], "retries": 0}
    return {**state, "race": {**old, **new}, "members": members, "settled": np.take(state["settled"], [0, 1, 1])}


def upgraded_linear(state: State, layout: Layout, taps: int, joint: bool) -> State:
    """Of a linear filter, whose outputs shared one removal of offsets and each balanced its inputs."""
    outputs = state.get("centred", state)
    if layout.outputs == 1:
        return _group(outputs, state, [0], layout, taps)
    each = [outputs[f"output {k}"] for k in range(layout.outputs)]
    if joint:
        return _group(_joined(each, layout), state, list(range(layout.outputs)), layout, taps)
    return {f"output {k}": _group(own, state, [k], layout, taps) for k, own in enumerate(each)}


def _joined(outputs: list[State], layout: Layout) -> State:
    """RLS kept a covariance for each output. That of the output which raised its inputs most now serves all."""
    champions = [own.get("members", {"0": own})["0"] for own in outputs]
    gains = np.array([own.get("gains", np.ones((1, layout.inputs)))[0] for own in outputs])
    first, structures = np.log(gains).sum(1).argmax(), [champion["structure"] for champion in champions]
    structure = dict(structures[first])
    structure["taps"] = np.array([each["taps"] for each in structures]) * (gains / gains[first])[:, :, None]
    if "bias" in structure:
        structure["bias"] = np.ravel([np.multiply(each["bias"], each["bias_input"]) for each in structures])
        structure["bias"] /= structure["bias_input"]
    peaks = np.array([upgraded_learner(champion)["levels"]["target_peak"] for champion in champions])
    loudest = champions[peaks.argmax()]["levels"]
    levels = champions[first]["levels"] | {name: loudest[name] for name in ("target", "target_energy", "noise")}
    learner = {**champions[first], "structure": structure, "levels": levels, "peaks": peaks}
    supervised = {**outputs[first], "members": {"0": learner}, "gains": gains[[first]]}
    return supervised if "members" in outputs[first] else learner


def _group(own: State, shared: State, group: list[int], layout: Layout, taps: int) -> State:
    if "members" not in own and "centred" not in shared:
        return upgraded_learner(own)
    input_offset = np.asarray(shared.get("input_offset", np.zeros(layout.inputs)))
    target_offset = np.asarray(shared.get("target_offset", np.zeros(layout.outputs)))[group]
    opening = "centred" in shared and shared["heard"] < 256  # its offsets were still to be found
    learners = list(own.get("members", {"0": own}).values())[: 1 if opening else 2]
    offsets: Any = {"input_offset": input_offset, "target_offset": target_offset}
    gains = own.get("gains", np.ones((1, layout.inputs)))
    members = {str(k): {**upgraded_learner(each), **offsets, "gains": gains[k]} for k, each in enumerate(learners)}

    racing = len(members) > 1
    epoch = min(max(own["stretch"] - own["heard"], 1), LONG_EPOCH) if racing else SHORT_EPOCH + max(taps, TRANSIENT)
    x, d = (
        np.asarray(shared.get(name, np.zeros((0, count))))[1 - epoch :]
        for name, count in zip("xd", layout[1:3], strict=True)
    )
    counters = {"phase": RACING if racing else LISTENING, "epoch": epoch, "heard": len(x), "measured": not opening}
    counters |= {"age": 0, "length": 8 * SHORT_EPOCH, "leading": 0, "champion": 1, "losses": own.get("losses", 0)}
    ceiling = np.maximum(own.get("ceilings", 0), learners[0]["levels"]["ceiling"] ** 0.5 / np.asarray(gains[0]))
    return {
        "race": counters,
        "members": members,
        "scores": np.zeros((len(members), 2)),
        "epoch": {"x": x, "d": d[:, group], "learn": np.ones(len(x), bool)},
        "errors": {"0": np.zeros((len(x), len(group)))},
        "centres": {"x": input_offset, "d": target_offset},
        "ceilings": {"x": np.tile(ceiling, (2, 1)), "d": np.zeros((2, len(group)))},
        "levels": np.zeros(layout.inputs),
    }
