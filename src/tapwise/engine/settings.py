"""The base of every object that users configure: filters, rules and activations."""

import dataclasses
from typing import Any, ClassVar


class Settings:
    """A dataclass that a model file can name. Files choose among the classes already defined."""

    known: ClassVar[dict[str, type["Settings"]]] = {}

    def __init_subclass__(cls) -> None:
        Settings.known[cls._label()] = cls

    @classmethod
    def _label(cls) -> str:
        return cls.__name__ if cls.__module__.startswith("tapwise.") else f"user.{cls.__name__}"

    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, by name."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}  # type: ignore[arg-type]
