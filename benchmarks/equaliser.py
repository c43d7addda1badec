"""The equaliser against least squares, and against liquid-dsp: python benchmarks/equaliser.py [accuracy] [speed]

The speed needs gcc and Debian's libliquid-dev.
"""

import ctypes
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import tapwise as tw

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from channels import blind_error_db, error_db, least_squares_db, multipath, qam, transmit, with_offset

SEEDS = range(5000, 5100)  # none of which set a constant
SYMBOLS, TRAINING = 20_000, 500


def accuracy():
    print("| Start | Constellation | SNR, dB | Median excess, dB | 90th percentile | Within 2 dB | Eye open |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name, order, snr_db in ("QPSK", 4, 15), ("16-QAM", 16, 25), ("64-QAM", 64, 32):
        points, excess, open_eyes = qam(order), {"Trained": [], "Blind": []}, 0
        for seed in SEEDS:
            rng = np.random.default_rng(seed)
            sent = rng.choice(points, SYMBOLS)
            received = transmit(rng, sent, multipath(rng), snr_db)
            best = least_squares_db(received, sent)
            open_eyes += best < 20 * np.log10(abs(points[1] - points[0]) / 2) - 4  # about 5% of symbols wrong
            received = with_offset(received, rng.uniform(-0.005, 0.005))
            trained, blind = (
                tw.Equaliser(points).equalise(received, known).output for known in (sent[:TRAINING], None)
            )
            excess["Trained"].append(error_db(trained, sent) - best)
            excess["Blind"].append(blind_error_db(blind, sent) - best)
        for start, values in excess.items():
            median, ninth = np.percentile(values, [50, 90])
            within = np.sum(np.array(values) < 2)
            print(f"| {start} | {name} | {snr_db} | {median:.2f} | {ninth:.2f} | {within} | {open_eyes} |")

    print("\n| Channel with a null | Error, dB |\n|---|--:|")
    rng = np.random.default_rng(SEEDS[0])
    sent = rng.choice(qam(4), SYMBOLS)
    received = transmit(rng, sent, np.array([0.407, 0.815, 0.407]), 18, 1)
    print(f"| Least-squares linear | {least_squares_db(received, sent, 31, 1):.1f} |")
    output = tw.Equaliser(qam(4), 31, 1, feedback=4).equalise(with_offset(received, 1e-3, 1), sent[:TRAINING]).output
    print(f"| feedback=4 | {error_db(output, sent):.1f} |\n")


def speed(symbols=500_000):
    with tempfile.TemporaryDirectory() as folder:
        source = Path(__file__).with_name("liquid_equaliser.c")
        subprocess.run(["gcc", "-w", "-O3", "-shared", "-fPIC", source, "-o", f"{folder}/c.so", "-lliquid"], check=True)
        liquid = ctypes.CDLL(f"{folder}/c.so").equalise
    rng, points = np.random.default_rng(0), qam(16).astype(np.complex64)
    sent = rng.choice(points, symbols)
    received = transmit(rng, sent, np.r_[np.zeros(2), 0.2j, 1, 0.7, 0.1, 0.2 - 0.1j], 30).astype(np.complex64)
    late, theirs = np.roll(sent, 8), np.empty_like(sent)  # liquid-dsp must be told the delay
    pointers = [ctypes.c_void_p(signal.ctypes.data) for signal in (received, late, theirs)]
    times = np.empty((7, 2))
    for attempt in times:
        start = time.process_time()
        ours = tw.Equaliser(points).equalise(received, sent[:TRAINING]).output
        middle = time.process_time()
        liquid(*pointers, *map(ctypes.c_long, (symbols, 5000, 31, 2)))
        attempt[:] = middle - start, time.process_time() - middle
    our_time, their_time = times.min(0) / symbols * 1e9
    print(f"tapwise: {our_time:.0f} ns a symbol, with an error of {error_db(ours, sent):.1f} dB")
    print(f"liquid-dsp: {their_time:.0f} ns, {error_db(theirs, late):.1f} dB. The ratio is {their_time / our_time:.2f}")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["accuracy", "speed"]:
        {"accuracy": accuracy, "speed": speed}[name]()
