"""What a type checker makes of users' programs."""

import re

import pytest

api = pytest.importorskip("mypy.api")

RIGHT = """
import numpy as np
import tapwise as tw

x = np.zeros(100)
f = tw.FIRFilter(4, rule=tw.Gradient(loss="sign"))
output, error = f.adapt(x, x)
output, error, weights = f.adapt(x, x, history=10)
print(tw.LogFilter().adapt(x, x, history=10).history.shape, f.adapt(x, x).error.std(), f.weights.shape)
f.rule = tw.Kalman()
print(tw.load("f.json").predict(x).shape, tw.identify(x, x).model.freeze().stages)
print(tw.WienerHammerstein((2, 3)).fit(records=[(x, x)]).layers[0].taps)
"""
WRONG = [
    "f.adapt(x, x).eror",
    'tw.Gradient(loss="sing")',
    'tw.load("f.json").predicts(x)',
    "tw.identify(x, x).model.wieghts",
    "f.stpe = 0.1",
]


def test_mistakes_are_found_and_a_right_program_passes(tmp_path):
    (tmp_path / "program.py").write_text(RIGHT + "\n".join(WRONG))
    report = api.run(
        [str(tmp_path / "program.py"), "--config-file=", "--follow-imports=silent", f"--cache-dir={tmp_path}"]
    )[0]
    first = RIGHT.count("\n") + 1
    assert sorted({int(line) for line in re.findall(r"program.py:(\d+): error", report)}) == [
        *range(first, first + len(WRONG))
    ], report
