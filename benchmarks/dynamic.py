"""The measured records with poles and feedback, each scored by its protocol."""

from typing import NamedTuple

import numpy as np
import soundfile
from records import FOLDER, rms


class Experiment(NamedTuple):
    records: list  # (x, d) pairs to train on
    tests: list  # (x, d, the samples that come before, the targets that may set the state)
    unit: float = 1.0  # what the errors are multiplied by

    def errors(self, model):
        """The RMSE of a free run on each test, averaged over the outputs."""
        found = []
        for x, d, before, skip in self.tests:
            y = model.predict(np.concatenate([before, x]), measured=d[:skip] if skip else None)[len(before) :]
            found.append(self.unit * np.mean([rms(e) for e in np.atleast_2d((d - y)[skip:].T)]))
        return found


class Pedal(Experiment):
    def errors(self, model):
        """Error energy over target energy, in per cent."""
        ((x, d, _, _),) = self.tests
        return [100 * np.sum((d - model.predict(x)) ** 2) / np.sum(d**2)]


UNITS = {"silverbox": 1e3, "bouc_wen": 1e5, "emps": 1e3, "steering_mirror_300mV": 1e6}
PEDALS = {"bd2": "target", "tube_screamer": "screamer"}


def experiment(name):
    if name in PEDALS:
        clips = [
            tuple(
                soundfile.read(FOLDER / "pedal" / f"{kind}_clip_{k}.wav", start=start)[0]
                for kind, start in (("input", 4410), (PEDALS[name], 0))
            )
            for k in range(4)
        ]
        return Pedal([clips[0], *clips[2:]], [(*clips[1], None, 0)])
    file = np.load(FOLDER / "dynamic" / f"{name}.npz")
    train, test = (
        [(file[key].astype(float), file["d" + key[1:]].astype(float)) for key in file if key.startswith(f"x_{part}")]
        for part in ("train", "test")
    )
    skip, tests = int(file["skip"]), []
    for number, (x, d) in enumerate(test):
        before = train[number][0] if file["continues"] and not skip else x[:0]
        tests.append((x, d, x if (name, number) == ("bouc_wen", 0) else before, skip))  # that test is periodic
    return Experiment(train, tests, UNITS.get(name, 1.0))


class ARX:
    """The usual baseline: least squares one step ahead, with the order whose free run is best on the last quarter."""

    ORDERS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)

    def __init__(self, records):
        records = [(x.reshape(len(x), -1), d.reshape(len(d), -1)) for x, d in records]
        self.centres = [np.concatenate(signals).mean(0) for signals in zip(*records, strict=True)]
        cuts, errors = [3 * len(x) // 4 for x, _ in records], {}
        for order in self.ORDERS:
            if 3 * order * sum(map(len, self.centres)) < sum(cuts):
                self._solve([(x[:cut], d[:cut]) for (x, d), cut in zip(records, cuts, strict=True)], order)
                x, d = records[-1]
                with np.errstate(over="ignore"):  # an unstable order loses
                    errors[order] = np.mean((self._run(x, d[:order]) - d)[cuts[-1] :] ** 2 / records[0][1].var(0))
        self._solve(records, min(errors, key=lambda order: np.nan_to_num(errors[order], nan=np.inf)))

    def _solve(self, records, order):
        rows, targets = [], []
        for x, d in records:
            x, d = x - self.centres[0], d - self.centres[1]
            lagged = [s[order - lag : len(s) - lag] for s, first in ((d, 1), (x, 0)) for lag in range(first, order + 1)]
            rows.append(np.hstack([*lagged, np.ones((len(x) - order, 1))]))
            targets.append(d[order:])
        self.order, self.weights = order, np.linalg.lstsq(np.vstack(rows), np.vstack(targets))[0]

    def _run(self, x, measured):
        order, outputs = self.order, len(self.centres[1])
        x = np.pad(x - self.centres[0], ((order, 0), (0, 0)), "edge")
        lagged = np.hstack([x[order - lag : len(x) - lag] for lag in range(order + 1)])
        drive, y = lagged @ self.weights[order * outputs : -1] + self.weights[-1], np.zeros((len(x), outputs))
        y[order : order + len(measured)] = measured - self.centres[1]
        with np.errstate(all="ignore"):
            for n in range(len(measured), len(drive)):
                y[order + n] = drive[n] + y[n : order + n][::-1].ravel() @ self.weights[: order * outputs]
        return y[order:] + self.centres[1]

    def predict(self, x, measured=None):
        start = np.zeros((0, len(self.centres[1]))) if measured is None else np.reshape(measured, (len(measured), -1))
        return self._run(x.reshape(len(x), -1), start).squeeze()
