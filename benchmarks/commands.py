"""The command line's start-up time, and its memory on an hour of audio.

python benchmarks/commands.py [MINUTES]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "amplifier.csv"
RATE, REPEATS = 48_000, 5


def measure(arguments: list[str], folder: str) -> tuple[float, float, float]:
    """Seconds on the clock, seconds of CPU and peak megabytes of a new Python process."""
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(arguments)}")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes


def write_noise(path: Path, minutes: int, seed: int) -> None:
    generator = np.random.default_rng(seed)
    with soundfile.SoundFile(path, "w", RATE, 1, "PCM_16") as sound:
        for _ in range(60 * minutes):
            sound.write(generator.uniform(-0.5, 0.5, RATE))


def main(minutes: int) -> None:
    def row(line: str, repeats: int = REPEATS) -> None:
        arguments = ["-c", line] if line.startswith("import") else ["-m", "tapwise", *line.split()]
        figures = np.min([measure(arguments, folder) for _ in range(repeats)], axis=0)
        print("| `{}` | {:.2f} | {:.2f} | {:.0f} |".format(line, *figures), flush=True)

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "amplifier.csv").write_bytes(EXAMPLE.read_bytes())
        print("| Command | Seconds | CPU seconds | Peak MB |\n|---|---|---|---|")
        row("import numba, scipy.linalg")
        row("--help")
        row("identify amplifier.csv --branches 0")
        row("identify amplifier.csv --save model.json")
        row("identify amplifier.csv --plot fit.png")
        row("show model.json")
        row("apply model.json amplifier.csv -o out.csv")
        row("adapt amplifier.csv -o out.csv --filter NLMS")
        if minutes:
            for seed, name in enumerate(("x.wav", "d.wav")):
                write_noise(Path(folder, name), minutes, seed)
            row("apply model.json x.wav -o out.wav", repeats=1)
            row("adapt x.wav d.wav -o out.wav --filter NLMS", repeats=1)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 60)
