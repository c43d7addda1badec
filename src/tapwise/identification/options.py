"""What a user may fix in the search."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from tapwise.engine.checks import check_choice, check_count, check_flag, check_number
from tapwise.filters.state_space import MOST_CURVES, MOST_STATES
from tapwise.model.stages import LONGEST_DELAY

FAMILIES = {"fir": ("taps", "branches", "lookahead", "conjugate"), "state-space": ("order", "curves")}


@dataclass(frozen=True, kw_only=True)
class Options:
    """None leaves a choice to the search. `identify` describes each."""

    family: Literal["fir", "state-space"] | None = None
    order: int | None = None
    curves: int | None = None
    delay: int | None = None
    lookahead: int | None = None
    taps: Sequence[int] | None = None
    branches: int | None = None
    intervals: int | None = None
    regularisation: float | None = None
    conjugate: bool | None = None
    causal: bool = False
    closed_loop: bool | None = None
    outliers: bool = True
    average: bool = True
    effort: float = 1.0

    def __post_init__(self) -> None:
        limits = {
            "delay": (-LONGEST_DELAY, LONGEST_DELAY),
            "lookahead": (0, 4096),
            "branches": (0, 32),
            "order": (1, MOST_STATES),
            "curves": (0, MOST_CURVES),
            "intervals": (1, 1000),
        }
        for name, (low, high) in limits.items():
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), low, high)
        if self.taps is not None:
            if not isinstance(self.taps, tuple | list) or len(self.taps) != 2:
                raise ValueError(f"taps must be two lengths, before and after the curve, not {self.taps!r}")
            for length in self.taps:
                check_count("taps", length, 1, 4096)
        if self.regularisation is not None:
            check_number("regularisation", self.regularisation, 0)
        check_choice("conjugate", self.conjugate, (None, False, True))
        check_choice("closed_loop", self.closed_loop, (None, False, True))
        for name in ("causal", "outliers", "average"):
            check_flag(name, getattr(self, name))
        check_number("effort", self.effort, 0.01, 100, "[]")
        if self.causal and self.delay is not None and self.delay < (self.lookahead or 0):
            raise ValueError("causal=True forbids a negative delay, or a lookahead beyond the delay")
        check_choice("family", self.family, (None, *FAMILIES))
        if not self.families:
            given = [name for names in FAMILIES.values() for name in names if getattr(self, name) is not None]
            named = [f"family={self.family!r}"] * bool(self.family) + given
            raise ValueError(f"{' and '.join(named)} belong to different families of model")

    @property
    def families(self) -> list[str]:
        """Those that are left open. An option of one family rules out the other."""
        implied = {self.family} | {
            k for k, names in FAMILIES.items() if any(getattr(self, n) is not None for n in names)
        }
        return [family for family in FAMILIES if implied <= {None, family}]

    @property
    def fixes_size(self) -> bool:
        """Then the user asks for one model, and not for an average."""
        return any(size is not None for size in (self.order, self.curves, self.taps, self.branches))

    def admits(self, choices: dict[str, Any]) -> bool:
        """Whether a model with these choices is of the family and the sizes that were asked for."""
        needs_branches = bool(self.taps) and self.branches is None
        return (
            choices["family"] in self.families
            and all(getattr(self, name) in (None, choices.get(name)) for name in ("order", "curves", "branches"))
            and not (needs_branches and not choices["branches"])
        )

    def earliest(self, first: int) -> int:
        """The nearest lag to `first` at which a model may start."""
        if self.delay is not None:
            first = min(first, self.delay) if self.lookahead is None else self.delay - self.lookahead
        return max(first, 0) if self.causal else first

    def around(self, peak: int) -> Self:
        """A fixed look-ahead counts from the response's peak, unless the delay is fixed too."""
        return replace(self, delay=peak) if self.lookahead is not None and self.delay is None else self

    @property
    def pinned(self) -> bool:
        """Whether the first lag is fixed."""
        return self.delay is not None and self.lookahead is not None
