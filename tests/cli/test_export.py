from pathlib import Path

import numpy as np
import pytest
from scipy.io import loadmat
from signals import noise, through

import tapwise as tw


@pytest.fixture
def saved(tapwise):
    x = noise(300)
    f = tw.NLMS(4, delay=-1).fit(x, through([1, 0.5], x))
    f.save("f.json")
    return f


def test_c_comes_with_its_header_and_options(tapwise, saved):
    assert tapwise("export f.json -o amp.c --precision double --self-test --rate 8000").out == "Wrote amp.c and amp.h\n"
    for line in ("typedef double amp_sample;", "int amp_self_test(", "AMP_RATE 8000.0\n", "AMP_LATENCY 1\n"):
        assert line in Path("amp.h").read_text()


def test_an_object_comes_with_its_header_and_options(tapwise):
    tw.NLMS(2).save("f.json")
    assert (
        tapwise("export f.json -o f.o --target thumbv7em-none-eabihf --cpu cortex-m7 --fresh").out
        == "Wrote f.o and f.h\n"
    )
    assert "for cortex-m7" in Path("f.h").read_text() and Path("f.o").read_bytes().startswith(b"\x7fELF")


def test_other_commands_refuse_an_equaliser_by_name(tapwise):
    tw.Equaliser([-1, 1]).save("f.json")
    assert "holds an equaliser" in tapwise("show f.json").fault


def test_the_frozen_file_can_be_shown_applied_and_exported(tapwise, saved):
    assert tapwise("export f.json -o frozen.json").status == 0
    assert tapwise("show frozen.json --json").json["stages"] == tapwise("show f.json --json").json["stages"]
    assert tapwise("show frozen.json").out.startswith("FIR filter")
    np.save("x.npy", x := noise(50))
    assert tapwise("apply frozen.json x.npy -o y.npy").status == 0
    np.testing.assert_allclose(np.load("y.npy").ravel(), saved.predict(x), atol=1e-12)
    assert "latency=1 makes it causal" in tapwise("export frozen.json -o plant.mat --at -0.5").err
    assert loadmat("plant.mat")["latency"] == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-o f.json", "will not be overwritten"),
        ("-o amp.py", ".c, .o, .json, .mat"),
        ("-o absent/amp.c", "does not exist"),
        ("-o p.mat --at high", "--at takes a number"),
        ("-o p.json --self-test", "does not apply"),
    ],
)
def test_a_fault_is_one_line_and_leaves_no_file(tapwise, saved, options, cause):
    assert cause in tapwise(f"export f.json {options}").fault
    assert [path.name for path in Path().iterdir()] == ["f.json"]
