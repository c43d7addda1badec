"""Find a file's signals by name or number."""

import re
from collections.abc import Sequence

from tapwise.io.names import matches, meaning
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
    text = f"{source.path} holds {'only ' * (len(listed) == 1)}{', '.join(listed[:20]) or 'no signal'}"
    if listed[20:]:
        text += f" and {len(listed) - 20} more"
    for kind, roles in ("the time or index", ("time", "index")), ("the flags", ("flag",)), ("text", ("text",)):
        if positions := source.having(*roles):
            text += f", besides {kind} in {', '.join(source.columns[at].name for at in positions[:20])}"
    return text


def find(source: Source, name: str, option: str) -> list[Channel]:
    """The signal with this name, or else all the channels of this matrix, or else this column number."""
    # Other columns answer to their names alone, which rescues a signal that was taken for something else.
    channels = {at: Channel(column.name, (at,)) for at, column in enumerate(source.columns)}
    channels |= {at: channel for channel in source.channels for at in channel.positions}
    labels = [(channel.name, channel) for channel in source.channels]
    labels += [(source.columns[at].name, channel) for at, channel in channels.items()]
    labels += [(group(source, channel) or "", channel) for channel in source.channels if not name.isdecimal()]
    hits = matches(name, [label for label, _ in labels])
    found = list(dict.fromkeys(labels[at][1] for at in hits))
    if len(found) > 1 and hits[0] < len(source.channels) + len(channels):
        raise ValueError(f"{option}: several signals are called {name!r}, so give a number: {contents(source)}")
    if name.isdecimal():
        found = found or [channel for channel in source.channels if int(name) - 1 in channel.positions]
    if not found and "," in name:
        return [channel for part in name.split(",") for channel in find(source, part.strip(), option)]
    if not found:
        raise ValueError(f"{option}: there is no signal {name!r}; {contents(source)}")
    if (column := source.columns[found[0].positions[0]]).kind in ("text", "empty"):
        held = f"text, such as {column.labels[0]!r}" if column.labels else "no numbers"
        raise ValueError(f"{option}: {column.name} of {source.path} holds {held}")
    return found


def group(source: Source, channel: Channel) -> str | None:
    return source.columns[channel.positions[0]].group


def choose(source: Source, names: Names, option: str) -> list[Channel]:
    """The named signals, each once; none if no name is given."""
    listed = [names] if isinstance(names, str | int) else names or []
    chosen = list(dict.fromkeys(c for name in listed for c in find(source, str(name).strip(), option)))
    # A ramp that was only guessed to be time orders and cuts nothing, once it is asked for.
    positions = {channel.positions for channel in chosen}
    source.clocks = [clock for clock in source.clocks if not (clock.is_guess and clock.positions in positions)]
    return chosen


def input_first(two: Sequence[Channel]) -> Sequence[Channel]:
    """File order, unless both names say otherwise: MATLAB, for one, saves d before x."""
    first, second = (meaning(channel.name)[0] for channel in two)
    backwards = TARGET_NAME.fullmatch(first) and INPUT_NAME.fullmatch(second)
    return two[::-1] if backwards else two
