"""The made-up cases of echo.py on random scenes: either talker from any point, either room, any delay.

python benchmarks/echo_random.py RECORDS [SEED]
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from echo import ROOMS, made_up_rows
from echo_scenes import RATE, SECONDS, Scene, make_scene, read, speech

import tapwise as tw

SCENES, LONGEST_DELAY = 20, RATE // 10


def report(records: Path, seed: int) -> None:
    generator = np.random.default_rng(seed)
    talkers = np.array([speech(records, name) for name in ("aew", "axb")])
    rooms = [read(records / "rooms" / file) for file in ROOMS.values()]
    rows = []
    for scene in range(SCENES):
        far, near = np.roll(generator.permutation(talkers), generator.integers(SECONDS * RATE), axis=1)
        room = np.pad(rooms[scene % len(rooms)], (generator.integers(LONGEST_DELAY), 0))
        sign = generator.choice([-1, 1])

        def play(drift_ppm: float = 0, far: Any = far, room: Any = room, sign: int = sign, **options: Any) -> Scene:
            return make_scene(far, room, drift_ppm=sign * drift_ppm, seed=seed, **options)

        rows += made_up_rows(tw.EchoCanceller, f"scene {scene}", play, near)
    misses = [row for row in rows if row.ours < row.goal]
    for row in misses:
        print(f"{row.case}: {row.ours:.1f}, short of {row.goal:.1f}")
    print(f"{len(rows) - len(misses)} of {len(rows)} goals met")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("records", type=Path, help="folder of measured records")
    parser.add_argument("seed", nargs="?", type=int, default=0)
    arguments = parser.parse_args()
    report(arguments.records, arguments.seed)
