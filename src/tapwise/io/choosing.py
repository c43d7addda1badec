"""Find a file's signals by name or number."""

import re
from collections.abc import Callable, Sequence

from tapwise.io.names import meaning, split_unit
from tapwise.io.source import Channel, Source

Names = str | int | Sequence[str | int] | None

INPUT_NAME = re.compile(r"x|u|(\w_?)?in(put)?(data)?")
TARGET_NAME = re.compile(r"y|d|target|(\w_?)?out(put)?(data)?")


def contents(source: Source) -> str:
    """'a.csv holds u (column 2), y (column 3)', with the numbers that choose the signals."""
    numbers = ["+".join(str(at + 1) for at in channel.positions) for channel in source.channels]
    listed = [
        channel.name if channel.name.endswith(f" {number}") else f"{channel.name} (column {number})"
        for channel, number in zip(source.channels, numbers, strict=True)
    ]
    text = f"{source.path} holds {'only ' * (len(listed) == 1)}{', '.join(listed[:20])}"
    if listed[20:]:
        text += f" and {len(listed) - 20} more"
    for kind, positions in ("the time or index", source.timed), ("the flags", source.flags):
        if positions:
            text += f", besides {kind} in {', '.join(source.columns[at].name for at in sorted(positions)[:20])}"
    return text


def find(source: Source, name: str, option: str) -> list[Channel]:
    """The signal with this name, or else this column number, or all the channels of this matrix."""
    # Time and flags answer to their names alone, which rescues a signal that was taken for one.
    others = [Channel(source.columns[at].name, (at,)) for at in source.timed + source.flags]
    spellings: list[Callable[[str], str]] = [
        str,
        str.casefold,
        lambda label: split_unit(label)[0],
        lambda label: meaning(label)[0],
    ]
    for spell in spellings[: 3 if name.isdecimal() or "." in name else 4]:
        found = [
            channel
            for channel in source.channels + others
            if spell(name) in map(spell, [channel.name, *(source.columns[at].name for at in channel.positions)])
        ]
        if len(found) > 1:
            raise ValueError(f"{option}: several signals are called {name!r}, so give a number: {contents(source)}")
        if not found and not name.isdecimal():
            found = [c for c in source.channels if spell(group(source, c) or "") == spell(name) != ""]
        if found:
            return found
    if name.isdecimal() and (found := [c for c in source.channels if int(name) - 1 in c.positions]):
        return found
    if "," in name:
        return [channel for part in name.split(",") for channel in find(source, part.strip(), option)]
    raise ValueError(f"{option}: there is no signal {name!r}; {contents(source)}")


def group(source: Source, channel: Channel) -> str | None:
    return source.columns[channel.positions[0]].group


def choose(source: Source, names: Names, option: str) -> list[Channel]:
    """The named signals, each once; none if no name is given."""
    listed = [names] if isinstance(names, str | int) else names or []
    chosen = list(dict.fromkeys(c for name in listed for c in find(source, str(name).strip(), option)))
    for channel in chosen:
        source.take_as_signal(channel.positions[0])
    return chosen


def input_first(two: Sequence[Channel]) -> Sequence[Channel]:
    """File order, unless both names say otherwise: MATLAB, for one, saves d before x."""
    first, second = (meaning(channel.name)[0] for channel in two)
    backwards = TARGET_NAME.fullmatch(first) and INPUT_NAME.fullmatch(second)
    return two[::-1] if backwards else two
