"""`identify` with no options on each record with poles: python benchmarks/identify.py [RECORD ...]."""

import sys
import time
import warnings

import numpy as np
from dynamic import ARX, PEDALS, experiment
from records import FOLDER

import tapwise as tw


def figures(errors):
    return " / ".join(f"{error:.3g}" for error in errors)


def described(choices):
    delay = choices["delay"] - (choices["lookahead"] or 0)
    if choices["family"] == "fir":
        sizes = f"FIR {' + '.join(map(str, choices['taps']))}" + f" x {choices['branches']}" * bool(choices["branches"])
    else:
        sizes = f"order {choices['order']}, {choices['curves']} curves"
    return sizes + f", delay {delay}" * bool(delay)


if __name__ == "__main__":
    warnings.simplefilter("ignore", tw.OutOfRangeWarning)
    warm = np.random.default_rng(0).normal(size=300)
    tw.identify(warm, np.tanh(warm), effort=0.01).model.predict(warm, measured=warm[:5])
    print("| Record | Model | Seconds | Reported | Test | ARX |\n|---|---|--:|--:|--:|--:|")
    for name in sys.argv[1:] or [*sorted(file.stem for file in (FOLDER / "dynamic").iterdir()), *PEDALS]:
        case, start = experiment(name), time.perf_counter()
        found = tw.identify(records=case.records)
        seconds = time.perf_counter() - start
        reported = 100 * 10 ** (found.nmse_db / 10) if name in PEDALS else case.unit * found.rmse.mean()
        scores = f"{reported:.3g}{' (in-sample)' * found.in_sample} | {figures(case.errors(found.model))}"
        rival = "" if name in PEDALS else figures(case.errors(ARX(case.records)))
        print(f"| {name} | {described(found.choices)} | {seconds:.1f} | {scores} | {rival} |", flush=True)
