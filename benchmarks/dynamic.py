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
