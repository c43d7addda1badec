"""How fast tables are read, beside pandas, and how much memory streaming takes.

    python benchmarks/files.py [--rows N] [--minutes M]

Times are the least of five runs, taken in turn. Both readers may use threads, so CPU time is given too.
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
import pandas
import soundfile

import tapwise as tw
from tapwise.io.formats import open_source
from tapwise.io.signals import choose_signal
from tapwise.io.writing import write_table, writing

RATE = 48000


def seconds(job: Callable[[], object]) -> tuple[float, float]:
    """Elapsed time and CPU time."""
    elapsed, cpu = time.perf_counter(), time.process_time()
    job()
    return time.perf_counter() - elapsed, time.process_time() - cpu


def compare_with_pandas(path: Path, rows: int, decimals: int) -> None:
    values = np.random.default_rng(0).standard_normal((rows, 2)).round(decimals)
    write_table(path, ["u", "y"], np.array_split(values.T, 100, axis=1))
    np.testing.assert_array_equal(list(tw.read(path).values()), values.T)
    readers = {"tapwise": lambda: tw.read(path), "pandas.read_csv": lambda: pandas.read_csv(path)}
    best = np.min([[seconds(job) for job in readers.values()] for _ in range(5)], axis=0)
    for name, (elapsed, cpu) in zip(readers, best, strict=True):
        print(f"{rows:,} rows, {decimals} decimals, {name}: {elapsed:.2f} s (CPU {cpu:.2f} s)")


def copy(path: Path, result: Path) -> float:
    """Stream a file into another, and return this process's peak memory in MB."""
    signal = choose_signal(open_source(path), None, "--input", 1)
    with writing(result, ["output"], like=signal) as writer:
        for block in signal.blocks():
            writer.write(block)
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def measure_copy(path: Path, result: Path, label: str) -> None:
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        print(f"{label}, {path.suffix} to {result.suffix}: {fresh.submit(copy, path, result).result():.0f} MB")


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
        times = np.arange(options.rows)[::-1] / RATE
        write_table(folder / "log.csv", ["t", "u"], np.array_split([times, np.sin(1e3 * times)], 100, axis=1))
        measure_copy(folder / "log.csv", folder / "copy.csv", f"{options.rows:,} timed rows, newest first")

        minute = np.random.default_rng(0).uniform(-1, 1, 60 * RATE)
        with soundfile.SoundFile(folder / "sound.wav", "w", RATE, 1) as sound:
            for _ in range(options.minutes):
                sound.write(minute)
        for path, result in ("sound.wav", "copy.wav"), ("sound.wav", "sound.npy"), ("sound.npy", "copy.npy"):
            measure_copy(folder / path, folder / result, f"{options.minutes} minutes at 48 kHz")


if __name__ == "__main__":
    main()
