"""`identify` with no options on each record with poles: python benchmarks/identify.py [RECORD ...] [--nudges N].

A nudge drops a sample from the end of the training record, which should change nothing. Errors are given as the median
over the nudges, and their range.
"""

import argparse
import time
import warnings

import numpy as np
from dynamic import ARX, PEDALS, experiment
from records import FOLDER

import tapwise as tw


def figures(errors):
    """From a row for each nudge, with a column for each test."""
    return " / ".join(
        f"{np.median(each):.3g}" + f" ({each.min():.3g} to {each.max():.3g})" * (len(each) > 1)
        for each in np.transpose(errors)
    )


def measured(name, nudges):
    case, rows = experiment(name), []
    for nudge in range(nudges):
        start = time.perf_counter()
        found = tw.identify(records=[(x[: len(x) - nudge], d[: len(d) - nudge]) for x, d in case.records])
        reported = 100 * 10 ** (found.nmse_db / 10) if name in PEDALS else case.unit * found.rmse.mean()
        rows.append([time.perf_counter() - start, reported, *case.errors(found.model)])
    seconds, reported = np.median(rows, axis=0)[:2]
    has_rival = name not in PEDALS and not np.isnan(case.records[0][1]).any()
    rival = figures([case.errors(ARX(case.records))]) if has_rival else ""
    return f"| {name} | {seconds:.0f} | {reported:.3g} | {figures(np.array(rows)[:, 2:])} | {rival} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("records", nargs="*")
    parser.add_argument("--nudges", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", tw.OutOfRangeWarning)
    print("| Record | Seconds | Reported | Test | ARX |\n|---|--:|--:|--:|--:|")
    for name in arguments.records or [*sorted(file.stem for file in (FOLDER / "dynamic").iterdir()), *PEDALS]:
        print(measured(name, arguments.nudges), flush=True)
