"""Settings as words."""

import dataclasses
from typing import Any

from tapwise.engine.settings import Settings
from tapwise.model.encoding import encode


def default_settings(kind: Any) -> dict[str, Any]:
    """In the constructor's order, with `dataclasses.MISSING` for those that must be given."""
    fields = sorted(dataclasses.fields(kind), key=lambda field: field.kw_only is True)
    return {f.name: f.default_factory() if callable(f.default_factory) else f.default for f in fields}


def settings_text(part: Settings) -> str:
    """The settings that are not the defaults, as `tapwise adapt --set` takes them."""
    words = []
    for name, default in default_settings(part).items():
        value = getattr(part, name)
        if isinstance(value, Settings) and value != default:
            words += [f"{name}={type(value).__name__}"] * (type(value) is not type(default))
            words += [f"{name}.{word}" for word in settings_text(value).split()]
        elif (plain := encode(value)) != encode(default):
            text = (",".join(map(str, plain)) if isinstance(plain, list) else str(value)).replace(" ", "")
            words.append(f"{name}={text if len(text) < 40 else '...'}")
    return " ".join(words)
