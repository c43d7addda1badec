"""A filter as an object file and its header."""

import dataclasses
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np

import tapwise
from tapwise.exporting.objects.adapting import filter_plan
from tapwise.exporting.objects.controlling import control_plan
from tapwise.exporting.objects.devices import Plan, set_learning
from tapwise.exporting.objects.emitting import Emitted, Function, emit
from tapwise.exporting.objects.equalising import equaliser_plan
from tapwise.exporting.objects.targets import Target
from tapwise.exporting.syntax import WIDTH, Dialect, comment, identifier
from tapwise.filters.base import Filter
from tapwise.filters.committee import Committee
from tapwise.filters.equaliser import Equaliser
from tapwise.filters.frozen import FrozenFilter
from tapwise.runtime.storage import revived

FRAMES_PER_REGISTER_BYTE = 4  # that are passed on at a time: a wide register needs more to repay the block sweep


def object_file(model: Any, name: str, target: Target, precision: str | None, fresh: bool) -> tuple[bytes, str]:
    """The contents of `name`.o and `name`.h."""
    if not isinstance(model, Filter | Equaliser) or isinstance(model, FrozenFilter):
        raise ValueError(
            f"an object file holds a filter that learns, which a {type(model).__name__} is not: export to .c instead"
        )
    if isinstance(model, Committee):
        raise ValueError("an object file holds one filter, and not a Committee: export a member, or export to .c")
    c = Dialect(identifier(name), precision == "double")
    sample, frames = np.dtype(np.float64 if c.double else np.float32), FRAMES_PER_REGISTER_BYTE * target.register_bytes
    dtype = _working_type(model, precision or (None if target.has_double else "single"))
    contents = None if fresh else model._export()  # which does not depend on the registers, as the live state does
    with target.registers():
        if isinstance(model, Equaliser):
            plan = equaliser_plan(_copy_of_equaliser(model, contents, dtype), sample, frames)
        else:
            twin = _copy_of_filter(model, contents, dtype)
            stream = twin._opened()
            plan = control_plan(twin, stream, sample) if twin._plant else filter_plan(twin, stream, sample, frames)
        common = (
            Function("set_learning", set_learning, ("int",)),
            Function("read_weights", plan.weight_reader, ("samples",)),
        )
        emitted = emit(plan.device, [*plan.functions, *common], c.prefix, sample, target, precision)

    constants = plan.constants | {"WEIGHTS": (plan.weight_count, "The numbers that describe what has been learned.")}
    header = c.filled(
        "objects/header.h",
        name=name,
        version=tapwise.__version__,
        facts="\n".join(_facts(model, plan, emitted, target, dtype, 0 if fresh else model.samples)),
        constants="\n".join(
            f"/* {meaning} */\n#define {c.prefix.upper()}_{macro} {value}"
            for macro, (value, meaning) in constants.items()
        ),
        alignment=8 if target.is_microcontroller else target.register_bytes,
        words=emitted.state_bytes // 8,
        functions="\n\n".join(c.filled(f"objects/{function.name}.h") for function in plan.functions),
        weights=plan.weights,
    )
    return emitted.code, header + "\n"


def _working_type(model: Filter | Equaliser, precision: str | None) -> np.dtype:
    """By default the filter's own, or single precision if no call has fixed that."""
    if isinstance(model, Equaliser):
        own, is_fixed = model._dtype or np.asarray(model.constellation).dtype, model._dtype is not None
    else:
        own, is_fixed = model._opened().layout.dtype, model.layout is not None
    is_double = precision == "double" if precision else is_fixed and own.char in "dD"
    return np.result_type(np.float64 if is_double else np.float32, 1j if own.kind == "c" else 1)


def _copy_of_filter(model: Filter, contents: dict[str, Any] | None, dtype: np.dtype) -> Filter:
    if contents and "layout" in contents:
        return revived(contents | {"layout": contents["layout"] | {"dtype": dtype.name}})
    twin = dataclasses.replace(model)  # type: ignore[type-var]
    twin._stream = twin._open(model._opened().layout._replace(dtype=dtype))
    return twin


def _copy_of_equaliser(model: Equaliser, contents: dict[str, Any] | None, dtype: np.dtype) -> Equaliser:
    if contents and "state" in contents:
        return revived(contents | {"dtype": dtype.name})
    twin = dataclasses.replace(model)
    twin._open(dtype)
    return twin


def _facts(model: Any, plan: Plan, emitted: Emitted, target: Target, dtype: np.dtype, samples: int) -> Iterator[str]:
    settings = {name: value for name, value in model.settings().items() if not isinstance(value, np.ndarray | None)}
    arithmetic = "double" if dtype.char in "dD" else "float, with some in double" if emitted.uses_double else "float"
    if emitted.uses_double and not target.has_double:
        arithmetic += ", which this processor does slowly in software"
    facts = [
        ("Filter", f"{type(model).__name__}({', '.join(f'{name}={value!r}' for name, value in settings.items())})"),
        ("Start", f"its state after {samples:,} samples" if samples else "fresh"),
        ("Target", f"{target.triple}, for {target.cpu}"),
        ("Arithmetic", arithmetic),
        ("Signals", "channels are interleaved" + ", and each is two numbers, I before Q" * (dtype.kind == "c")),
        (
            "Memory",
            f"{emitted.state_bytes:,} bytes of state. The code allocates nothing, and has no variables of its own",
        ),
        *(("Left out", omission) for omission in plan.omissions),
    ]
    for name, text in facts:
        first, later = f" * {name:<12}", " *".ljust(15)
        yield from textwrap.wrap(comment(text), WIDTH, initial_indent=first, subsequent_indent=later)
