"""How fast tables are read, beside pandas, and how much memory streaming takes.

    python benchmarks/files.py [--rows N] [--minutes M]

Times are the least CPU time of three runs, so threads give neither reader an advantage.
Memory is the peak resident size of a fresh process (Linux).
"""

import argparse
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import soundfile

from tapwise.io.layout import Dialect
from tapwise.io.pairs import open_pair
from tapwise.io.signals import open_signal
from tapwise.io.tables import write_table
from tapwise.io.writing import writing

RATE = 48000


def cpu_seconds(job: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)


def compare_with_pandas(path: Path, rows: int, decimals: int) -> None:
    import pandas

    values = np.random.default_rng(0).standard_normal((rows, 2)).round(decimals)
    write_table(path, ["u", "y"], np.array_split(values, 100), Dialect())
    np.testing.assert_array_equal(open_pair([path]).read(), values.T)
    ours, theirs = cpu_seconds(lambda: open_pair([path]).read()), cpu_seconds(lambda: pandas.read_csv(path))
    print(f"{rows:,} rows, {decimals} decimals: tapwise {ours:.2f} s, pandas.read_csv {theirs:.2f} s")


def copy(path: Path, result: Path) -> float:
    """Stream a file into another, and return this process's peak memory in MB."""
    signal = open_signal(path, 1)
    with writing(result, ["output"], like=signal) as writer:
        for block in signal.blocks():
            writer.write(block)
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def measure_copy(path: Path, result: Path, label: str) -> None:
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        print(
            f"{label}, {path.suffix} to {result.suffix}: {fresh.submit(copy, path, result).result():.0f} MB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--minutes", type=int, default=60)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for decimals in 15, 6:
            compare_with_pandas(folder / "table.csv", options.rows, decimals)
        measure_copy(folder / "table.csv", folder / "copy.csv", f"{options.rows:,} rows")

        minute = np.random.default_rng(0).uniform(-1, 1, 60 * RATE)
        with soundfile.SoundFile(folder / "sound.wav", "w", RATE, 1) as sound:
            for _ in range(options.minutes):
                sound.write(minute)
        for path, result in ("sound.wav", "copy.wav"), ("sound.wav", "sound.npy"), ("sound.npy", "copy.npy"):
            measure_copy(folder / path, folder / result, f"{options.minutes} minutes at 48 kHz")


if __name__ == "__main__":
    main()
