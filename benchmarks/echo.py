"""The echo canceller beside SpeexDSP, on recorded calls and made-up scenes.

    python benchmarks/echo.py [RECORDS]

ERLE is the microphone's energy over the result's, both after a 4th-order 200 Hz Butterworth high-pass
(SpeexDSP has a high-pass of its own, which would otherwise count as cancelling). Made-up scenes last 30 s
and are scored on the last 10 s, the jump in delay on the 15 s after it.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import speex
from echo_scenes import RATE, Scene, make_scene, read, recorded_calls, speech
from rich.console import Console
from rich.table import Table
from scipy import signal

import tapwise as tw

Factory = Callable[..., Any]  # takes EchoCanceller's options

HIGH_PASS = signal.butter(4, 200, "highpass", fs=RATE, output="sos")
LAST_10_SECONDS = slice(-10 * RATE, None)
AFTER_THE_JUMP = slice(-15 * RATE, None)
ROOMS = {"bedroom": "h001_Bedroom_65txts_48000.wav", "office": "h110_Office_MeetingRoom_1txts_48000.wav"}
TIMING_RUNS = 7


class Row(NamedTuple):
    """One case, in units where more is better."""

    case: str
    ours: float
    speex: float
    goal: float
    activation_off: float | None = None


def cancel(factory: Factory, reference: np.ndarray, microphone: np.ndarray, **options: Any) -> np.ndarray:
    """One causal pass, aligned with the microphone."""
    canceller = factory(rate=RATE, **options)
    late = np.concatenate([canceller.adapt(reference, microphone).error, canceller.flush().error])
    return late[canceller.latency :]


def ratio_db(above: np.ndarray, below: np.ndarray) -> float:
    with np.errstate(divide="ignore"):
        return float(10 * np.log10(np.sum(above**2) / np.sum(below**2)))


def erle(microphone: np.ndarray, cleaned: np.ndarray, span: slice = slice(None)) -> float:
    return ratio_db(*signal.sosfilt(HIGH_PASS, [microphone, cleaned])[:, span])


def fidelity(wanted: np.ndarray, cleaned: np.ndarray, span: slice = slice(None)) -> float:
    """How far the residual echo plus the damage lie below the wanted signal, in dB."""
    return ratio_db(wanted[span], (cleaned - wanted)[span])


def compare(
    factory: Factory, reference: np.ndarray, microphone: np.ndarray, score: Callable[[np.ndarray], float]
) -> tuple[float, float, float]:
    """The scores of ours, SpeexDSP, and ours with the activation off."""
    return (
        score(cancel(factory, reference, microphone)),
        score(speex.cancel(reference, microphone, RATE)[0]),
        score(cancel(factory, reference, microphone, activation=None)),
    )


def recorded_rows(factory: Factory, records: Path) -> Iterator[Row]:
    scores = []
    for name, (reference, microphone) in recorded_calls(records, "farend").items():
        ours, peer, linear = compare(factory, reference, microphone, partial(erle, microphone))
        scores.append((ours, peer, linear))
        yield Row(f"Far-end clip {name}: ERLE, dB", ours, peer, peer, linear)
    ours, peer, linear = np.mean(scores, axis=0)
    yield Row("Far-end clips: mean ERLE, dB", ours, peer, peer + 7, linear)

    for name, (reference, microphone) in recorded_calls(records, "nearend").items():
        ours, peer, linear = compare(factory, reference, microphone, partial(fidelity, microphone))
        yield Row(f"Near-end clip {name}: signal over change*, dB", ours, peer, 30, linear)


def made_up_rows(factory: Factory, name: str, play: Callable[..., Scene], talk: np.ndarray) -> Iterator[Row]:
    def erles(scene: Scene, span: slice = LAST_10_SECONDS) -> tuple[float, float, float]:
        return compare(factory, scene.reference, scene.microphone, partial(erle, scene.microphone, span=span))

    ours, peer, linear = erles(play())
    yield Row(f"Still {name}: ERLE, dB", ours, peer, max(peer - 5, linear - 1), linear)

    ours, peer, linear = erles(play(clip=1 / 3))
    yield Row(f"Clipping, {name}: ERLE, dB", ours, peer, linear + 15, linear)

    scene = play(near_end=talk)
    score = partial(fidelity, scene.near_end, span=LAST_10_SECONDS)
    ours, peer, linear = compare(factory, scene.reference, scene.microphone, score)
    yield Row(f"Double talk, {name}: speech over rest*, dB", ours, peer, 20, linear)

    ours, peer, linear = erles(play(drift_ppm=100))
    yield Row(f"100 ppm of drift, {name}: ERLE, dB", ours, peer, peer + 20, linear)

    ours, peer, linear = erles(play(jump_seconds=0.2), AFTER_THE_JUMP)
    yield Row(f"200 ms jump, {name}: ERLE, dB", ours, peer, peer + 9, linear)


def speed_rows(factory: Factory, scene: Scene) -> Iterator[Row]:
    """Best CPU time of several runs, taken in turn so that all meet the same load."""
    length = len(scene.reference)

    def seconds(call: int) -> float:
        canceller = factory(rate=RATE)
        pieces = [(scene.reference[n : n + call], scene.microphone[n : n + call]) for n in range(0, length, call)]
        start = time.process_time()
        for reference, microphone in pieces:
            canceller.adapt(reference, microphone)
        return time.process_time() - start

    runs = [
        (seconds(RATE // 100), seconds(length), speex.cancel(scene.reference, scene.microphone, RATE)[1])
        for _ in range(TIMING_RUNS)
    ]
    live, whole, peer = length / RATE / np.min(runs, axis=0)
    yield Row("10 ms calls: times real time", live, peer, peer)
    yield Row("Whole file: times real time", whole, peer, 2 * peer)


def report(factory: Factory, records: Path) -> None:
    far_end, near_end = speech(records, "aew"), speech(records, "axb")
    rooms = {name: partial(make_scene, far_end, read(records / "rooms" / file)) for name, file in ROOMS.items()}
    rows = list(recorded_rows(factory, records))
    for name, play in rooms.items():
        rows += made_up_rows(factory, name, play, near_end)
    rows += speed_rows(factory, rooms["bedroom"]())

    table = Table("Case", "tapwise", "Activation off", "SpeexDSP", "Goal", "Met", box=None)
    for row in rows:
        figures = row.ours, row.activation_off, row.speex, row.goal
        cells = ["" if figure is None else f"{figure:.1f}" for figure in figures]
        table.add_row(row.case, *cells, "yes" if row.ours >= row.goal else "NO")
    Console(width=110).print(table, "* Unfiltered, so SpeexDSP's own high-pass counts against it.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    parser.add_argument("records", nargs="?", type=Path, default=default, help="folder of measured records")
    report(tw.EchoCanceller, parser.parse_args().records)
