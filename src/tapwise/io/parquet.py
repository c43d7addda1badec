"""Parquet tables, streamed through Arrow."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tapwise.io.arrays import double
from tapwise.io.blocks import BLOCK
from tapwise.io.cells import POINT
from tapwise.io.columns import HEAD, Column
from tapwise.io.dates import Calendar, find_calendars
from tapwise.io.names import is_setting
from tapwise.io.packing import check_unpacked, parsing
from tapwise.io.source import Reading, Source


class Parquet(Source):
    def __init__(self, path: Path, reading: Reading) -> None:
        from pyarrow import parquet, types

        columns, scalars, notes = {}, {}, []
        with parsing(path, "Parquet"), parquet.ParquetFile(path) as file:
            length, self.names = file.metadata.num_rows, file.schema_arrow.names
            check_unpacked(path, 8 * length * len(self.names))
            head = next(file.iter_batches(HEAD)).columns if length else []
            for at, (name, cells) in enumerate(zip(self.names, head, strict=False)):
                if types.is_nested(cells.type):
                    notes.append(f"{path}: {name} is left out, since its cells are lists or structures")
                    continue
                calendars: tuple[Calendar, ...] = ()
                if types.is_timestamp(cells.type) or types.is_date(cells.type):
                    calendars = (Calendar(is_utc=bool(getattr(cells.type, "tz", None))),)
                elif not types.is_duration(cells.type) and not isinstance(
                    next(filter(None, cells[:8].to_pylist()), 0), int | float
                ):
                    calendars = find_calendars(list(map(str, cells.drop_null().to_pylist())), name)
                values = _numbers(cells, calendars[0] if calendars else None)
                if is_setting(name) and (values == values[0]).all():
                    scalars[name] = float(values[0].real)
                elif np.isfinite(values).any():
                    columns[at] = Column(name, values, length, calendars=calendars)
        super().__init__(path, columns, scalars, reading, notes)

    def chunks(self, positions: Sequence[int]) -> Iterator[np.ndarray]:
        from pyarrow import parquet

        names = [self.names[at] for at in positions]
        with (
            parsing(self.path, "Parquet"),
            parquet.ParquetFile(self.path, buffer_size=1 << 20, pre_buffer=False) as file,
        ):
            for batch in file.iter_batches(BLOCK, columns=list(dict.fromkeys(names))):
                yield np.column_stack([_numbers(batch[self.names[at]], self.calendars.get(at)) for at in positions])


def _numbers(cells: Any, calendar: Calendar | None) -> np.ndarray:
    """Missing cells and text become NaN."""
    values = cells.to_numpy(zero_copy_only=False)
    if values.dtype != object:
        return double(values)
    parse = calendar.seconds if calendar else POINT.number
    return Column.of("", (cell if isinstance(cell, bool) else parse(str(cell)) for cell in values)).head
