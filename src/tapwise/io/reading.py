"""The user's word on how a file is to be read."""

import math
from dataclasses import dataclass, field
from typing import Any

from tapwise.io.names import SECONDS


@dataclass(frozen=True)
class Reading:
    """The options that `tw.read` describes, and whether unlike rates are resampled."""

    rate: float | None = None
    time: str | int | None = None
    time_unit: str | None = None
    raw: str | None = None
    channels: int = 1
    iq: bool = False
    sheet: str | int | None = None
    decimal: str | None = None
    encoding: str | None = None
    resample: bool = False
    is_command: bool = True  # A command streams long files and has flags, where a Python call has keywords.
    opened: dict[Any, Any] = field(default_factory=dict, init=False, repr=False, compare=False)  # Sources by path.

    def __post_init__(self) -> None:
        if self.rate is not None and not 0 < self.rate < math.inf:
            raise ValueError(f"{self.option('rate')} must be a positive number of hertz, not {self.rate}")
        if self.time_unit is not None and self.time_unit not in SECONDS:
            raise ValueError(f"{self.option('time_unit')} must be ns, us, ms, s, min, h or d, not {self.time_unit!r}")
        if not 1 <= self.channels <= 512:
            raise ValueError(f"{self.option('channels')} must be from 1 to 512, not {self.channels}")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"{self.option('decimal')} must be a point or a comma, not {self.decimal!r}")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError as error:
            raise ValueError(f"{self.option('encoding')}: {error}") from error

    def option(self, name: str, value: str = "") -> str:
        """An option as this user would write it: --time none, or time="none"."""
        if self.is_command:
            return f"--{name.replace('_', '-')} {value}".strip()
        return f'{name}="{value}"' if value else f"{name}="
