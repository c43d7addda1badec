"""The scripts in examples/ run, and show what they say that they show."""

import re
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def figures_of(tmp_path, monkeypatch, capsys):
    """Runs an example, and returns the number that ends each printed line."""
    monkeypatch.chdir(tmp_path)

    def run(name):
        monkeypatch.setattr(sys, "argv", [name])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return [float(number) for number in re.findall(r": (-?[\d.]+)", capsys.readouterr().out)]

    return run


def test_the_committed_record_is_the_generated_one():
    generated = np.column_stack(runpy.run_path(str(EXAMPLES / "make_example.py"))["record"]())
    committed = np.loadtxt(EXAMPLES / "amplifier.csv", delimiter=",", skiprows=2)
    np.testing.assert_allclose(committed, generated, atol=1e-5)


def test_the_manual_s_commands_run(tapwise):
    manual = (EXAMPLES.parent / "docs" / "command-line.md").read_text(encoding="utf-8")
    shutil.copytree(EXAMPLES, "examples")
    lines = re.findall(r"^tapwise (.*)", manual, re.MULTILINE)
    assert lines
    for line in lines:
        assert (outcome := tapwise(line)).status == 0, outcome.err


def test_identification(figures_of):
    linear, nonlinear, live = figures_of("identification")
    assert max(nonlinear, live) < linear - 25
    assert Path("identification.png").exists()


def test_noise_cancelling(figures_of):
    before, after = figures_of("noise_cancelling")
    assert before < -5 and after > 15
    assert Path("noise_cancelling.png").exists()


def test_prediction(figures_of):
    linear, nonlinear = figures_of("prediction")
    assert nonlinear < linear - 25


def test_equalisation(figures_of):
    without, equalised = figures_of("equalisation")
    assert without > 10 and equalised < 0.1
    assert Path("equalisation.png").exists()


def test_noise_control(figures_of):
    simulated, on_hardware = figures_of("noise_control")
    assert max(simulated, on_hardware) < -20


def test_predistortion(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path(str(EXAMPLES / "predistortion.py"))
    x = names["x"][100:-100, None]
    without, predistorted = (np.linalg.lstsq(x, names["amplifier"](names[u])[100:-100])[1] for u in ("x", "drive"))
    assert predistorted < without / 100
    assert Path("predistortion.png").exists()


def test_a_step_test_leads_to_a_pi_controller_that_works():
    names = runpy.run_path(str(EXAMPLES / "pi_control.py"))
    assert names["margins"][1] > 45
    assert names["flows"][-1] == pytest.approx(2, abs=0.02)
    assert max(names["flows"]) < 2.5
