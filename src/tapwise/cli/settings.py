"""Filters from words: `--filter NLMS --set step=0.2`. Nothing that is typed is run as code."""

import ast
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import tapwise
from tapwise.activations import Activation, Curve
from tapwise.engine.settings import Settings
from tapwise.filters.base import Filter
from tapwise.report.settings import default_settings
from tapwise.rules import Rule

DEFAULT_FILTER, LINEAR_TAPS, NETWORK_TAPS = "WienerHammerstein", 64, (16, 32)
WORDS = {"true": True, "false": False, "none": None}


def public(base: type[Settings]) -> dict[str, Any]:
    """The classes of one kind that the package exports and that can be made, by name."""
    return {
        name: kind
        for name, kind in sorted(Settings.known.items())
        if name in dir(tapwise) and issubclass(kind, base) and kind not in (base, Curve)
    }


def catalogue() -> Iterator[str]:
    """Lines that list every filter, rule and activation, with its settings and their defaults."""
    for title, base in (("--filter", Filter), ("--rule", Rule), ("--set activation=", Activation)):
        yield title
        for name, kind in public(base).items():
            settings = (key + _default_text(value) for key, value in default_settings(kind).items())
            yield f"  {name:<23}{' '.join(settings)}"


def parse_value(text: str) -> Any:
    """A number, a list like 40,64, true, false or none; anything else is a word."""
    try:
        return ast.literal_eval(text.strip())
    except (ValueError, SyntaxError, TypeError, RecursionError):
        return WORDS.get(text.lower(), text)


def make_filter(name: str | None, assignments: Sequence[str], rate: float | None) -> Any:
    """A filter that needs a rate gets the file's."""
    kind = _find(Filter, "filter", name or DEFAULT_FILTER)
    defaults = default_settings(kind)
    single = any(field.name == "taps" and field.type is int for field in dataclasses.fields(kind))
    offered = {"taps": LINEAR_TAPS if single else NETWORK_TAPS, "rate": rate}
    needed = [key for key, value in defaults.items() if value is dataclasses.MISSING]
    settings = {key: offered[key] for key in needed if offered.get(key)}
    settings |= {"rate": rate} if rate and "rate" in defaults else {}
    settings |= _changes(kind, defaults, assignments)
    if missing := [key for key in needed if key not in settings]:
        raise ValueError(f"{kind.__name__} needs --set {missing[0]}=VALUE")
    return _made(kind, settings)


def retune(model: Any, assignments: Sequence[str]) -> None:
    for key, value in _changes(type(model), model.settings(), assignments).items():
        if key not in model.tunable:
            free = " and ".join(model.tunable) or "nothing"
            raise ValueError(f"{key} is fixed in a saved {type(model).__name__}: {free} can change on --resume")
        setattr(model, key, value)


def _changes(kind: type, present: dict[str, Any], assignments: Sequence[str]) -> dict[str, Any]:
    """The settings that the assignments change. `rule.step=0.1` reaches into the rule."""
    changes: dict[str, Any] = {}
    inner: dict[str, list[str]] = {}
    for assignment in assignments:
        path, equals, text = assignment.partition("=")
        key, dot, rest = path.strip().replace("-", "_").partition(".")
        if not equals:
            raise ValueError(f"--set takes NAME=VALUE, not {assignment!r}")
        if key not in present:
            hint = f"; for the rule's, write rule.{key}" if "rule" in present else ""
            raise ValueError(f"{kind.__name__} has no setting {key!r}, only {', '.join(present)}{hint}")
        if dot:
            inner.setdefault(key, []).append(f"{rest}={text}")
        elif isinstance(present[key], Settings) and text.lower() != "none":
            changes[key] = _find(Rule if key == "rule" else Activation, key, text)()
        else:
            changes[key] = parse_value(text)
    for key, words in inner.items():
        part = changes.get(key, present[key])
        if not isinstance(part, Settings):
            raise ValueError(f"{key} has no settings of its own, so {key}.{words[0]} means nothing")
        changes[key] = _made(type(part), part.settings() | _changes(type(part), part.settings(), words))
    return changes


def _made(kind: type, settings: dict[str, Any]) -> Any:
    try:
        return kind(**settings)
    except TypeError as error:  # such as a number where a list belongs
        raise ValueError(f"a setting of {kind.__name__} is of the wrong kind: {error}") from error


def _find(base: type[Settings], role: str, name: str) -> Any:
    """Case, hyphens and underscores do not matter."""
    kinds = public(base)
    for known, kind in kinds.items():
        if known.lower() == name.lower().replace("-", "").replace("_", ""):
            return kind
    raise ValueError(f"there is no {role} {name!r}: choose from {', '.join(kinds)}")


def _default_text(value: Any) -> str:
    if value is dataclasses.MISSING:
        return ""
    return f"={type(value).__name__ if isinstance(value, Settings) else value}"
