"""Assigning to a filter's attributes. Once it is made, only its `tunable` settings change."""

import dataclasses
from typing import Any

from tapwise.runtime.storage import PLAIN, revived


def assign(filter: Any, name: str, value: Any) -> None:
    """A filter's `__setattr__`, which also catches a misspelt name."""
    is_made, member = "_stream" in vars(filter), getattr(type(filter), name, None)
    if is_made and name in filter.tunable:
        filter._retune(name, value)
    elif is_made and name in filter.settings():
        raise AttributeError(f"{name} is fixed when a {type(filter).__name__} is made")
    elif isinstance(member, property) and member.fset:
        member.fset(filter, value)
    elif is_made and name not in PLAIN and not name.startswith("_"):
        fault = f"'s {name} cannot be assigned" if member else f" has no {name}"
        raise AttributeError(f"{type(filter).__name__}{fault}; it can change {', '.join(filter.tunable) or 'nothing'}")
    else:
        vars(filter)[name] = value


def rebuild(filter: Any, name: str, value: Any) -> None:
    """Build the stream anew under a changed setting, and copy its state in. A failure changes nothing."""
    before, contents = dict(vars(filter)), filter._export()
    vars(filter).update(vars(dataclasses.replace(filter, **{name: value})))
    try:
        revived({**contents, "filter": filter})
    except BaseException as error:
        vars(filter).update(before)
        if isinstance(error, KeyError):
            raise ValueError(f"{name}={value!r} cannot take over in mid-stream") from error
        raise
