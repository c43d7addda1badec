"""Object files, linked into a C program and held to what Python does. benchmarks/object_files.py has the wide sweep."""

import re
from pathlib import Path

import numpy as np
import pytest
from compiling import STRICT, needs_compiler, run
from object_scenes import SCENES, call, mismatch_db, signals
from objects import TOOLCHAINS, Call, Program
from scipy.io import wavfile

import tapwise as tw
from tapwise.engine.compiler import INLINED

pytestmark = [needs_compiler, pytest.mark.filterwarnings("ignore::tapwise.UnreachableGainWarning")]
KINDS = ["NLMS", "RLS", "LogFilter", "WienerHammerstein", "StateSpace", "control", "Equaliser"]
EXAMPLES = Path(__file__).parents[2] / "examples"


def test_numba_s_internals_are_as_the_export_expects(tmp_path):
    """If this fails after an upgrade of Numba, mend engine/numba_internals.py."""
    assert "pipeline_class" in INLINED, "Numba's compiler pipeline has changed"
    assert [path.name for path in tw.export(tw.NLMS(2), tmp_path / "f.o")] == ["f.o", "f.h"]


def check_on_this_machine(kind, folder):
    for ours, theirs in SCENES[kind](folder, "host"):
        assert mismatch_db(ours, theirs) < -80
    for name in set(run("nm", "-u", "f.o", folder=folder).decode().split()) - {"U"}:
        assert re.fullmatch(r"mem(set|cpy|move)|(exp|log|pow|sin|cos|sincos|atan2|hypot|fmod)f?", name)
    assert not re.search(r" [bBdD] ", run("nm", "f.o", folder=folder).decode())  # no variables


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_behaves_as_in_python_and_needs_only_libm(kind, tmp_path):
    check_on_this_machine(kind, tmp_path)


@pytest.mark.parametrize(
    ("toolchain", "kind"),
    [
        *((name, "NLMS") for name in ("x86-64", "aarch64", "wasm32", "cortex-m4")),
        ("cortex-m7", "RLS"),
        ("cortex-m4-single", "RLS"),
    ],
)
def test_each_target_behaves_as_in_python(toolchain, kind, tmp_path):
    """These follow this machine's exports in one process, whose code for wider registers must not reach them."""
    if not TOOLCHAINS[toolchain].present:
        pytest.skip("its compiler or emulator is absent")
    for ours, theirs in SCENES[kind](tmp_path, toolchain):
        assert mismatch_db(ours, theirs) < -100
    if toolchain.startswith("cortex-m4"):  # not even the libraries bring in double arithmetic
        assert "__aeabi_dmul" not in run("arm-none-eabi-nm", "host", folder=tmp_path).decode()


def test_exporting_needs_no_tools_and_is_repeatable(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    first, second = (
        tw.export(tw.NLMS(4), tmp_path / "f.o", target="arm64-apple-ios")[0].read_bytes() for _ in range(2)
    )
    assert first == second and b"_f_adapt" in first


def test_zeros_are_not_stored_and_fresh_forgets(tmp_path):
    x, d = signals(np.float32)
    f = tw.NLMS(20_000)
    f.adapt(x[:3], d[:3])
    f.weights = np.ones(20_000)
    assert Program(f, tmp_path)([]).weights.all()
    assert not Program(f, tmp_path, fresh=True)([]).weights.any()
    assert (tmp_path / "f.o").stat().st_size < 50_000


def test_bad_input_changes_nothing_and_filter_learns_nothing(tmp_path):
    (x, d), f = signals(np.float32), tw.NLMS(8)
    bad = np.r_[x[:999], [[np.nan]]]
    calls = [
        Call(x[:500], d[:500], 500),
        Call(bad, d[:1000], 1000),
        Call(x[:2], 1e30 * d[:2], 2),
        Call(x[500:900], None, 400),
    ]
    outcome = Program(f, tmp_path)(calls)
    assert outcome.statuses == [0, -2, -2, 0] and not outcome.results[1].any()
    f.adapt(x[:500], d[:500])
    assert mismatch_db(outcome.results[3], f.filter(x[500:900]).ravel()) < -100
    assert mismatch_db(outcome.weights, f.weights) < -100


def test_divergence_is_a_return_code_and_gives_silence(tmp_path):
    x, d = signals(np.float32)
    outcome = Program(tw.LMS(8, step=1), tmp_path)([Call(x, d, len(x))])
    assert outcome.statuses == [-1] and not outcome.results[0].any() and np.isfinite(outcome.weights).all()


def test_weights_that_were_learned_from_noise_are_cleared_as_in_python(tmp_path):
    x, d = signals(np.float32)
    x[:1000], d[:1000] = 1e-4 * x[1000:2000], 1e-2 * d[:1000]
    error = Program(tw.NLMS(8), tmp_path)([Call(x, d, len(x))]).results[0]
    assert mismatch_db(error, tw.NLMS(8).adapt(x, d).error.ravel()) < -100
    assert abs(error[:3000]).max() < 3 * abs(d[:3000]).max()


def test_a_settled_race_gives_its_winner_and_the_header_says_what_stays_behind(tmp_path):
    x, d = signals(float, curve=np.tanh, paths=[[0.8, -0.4]] * 2, click=0)
    f = tw.WienerHammerstein((3, 2), starts=2)
    with pytest.raises(ValueError, match="has not settled"):
        tw.export(f, tmp_path / "f.o")
    f.fit(x[:2000], d[:2000])
    error = Program(f, tmp_path)([Call(x[2000:3000], d[2000:3000], 1000)]).results[0]
    assert mismatch_db(error, f.adapt(x[2000:3000], d[2000:3000]).error.ravel()) < -80
    assert "Left out    The race of starts" in (tmp_path / "f.h").read_text()


def test_the_echo_canceller_behaves_as_in_python_and_the_c_example_cleans_a_wav_file(tmp_path):
    check_on_this_machine("EchoCanceller", tmp_path)
    # The same object under the example's names, since it takes seconds to export another.
    renamed = [f"#define aec_{name} f_{name}" for name in ("state", "init", "adapt")]
    renamed += [f"#define AEC_{name} F_{name}" for name in ("RATE", "LATENCY")]
    (tmp_path / "aec.h").write_text("\n".join(['#include "f.h"', *renamed, ""]))
    x, d = (np.int16(8000 * signal) for signal in call())
    wavfile.write(tmp_path / "x.wav", 8000, x)
    wavfile.write(tmp_path / "d.wav", 8000, d)
    run("cc", *STRICT, "-I.", EXAMPLES / "clean_wav.c", "f.o", "-lm", "-o", "clean", folder=tmp_path)
    run("./clean", "x.wav", "d.wav", "e.wav", folder=tmp_path)
    cleaned, talk = wavfile.read(tmp_path / "e.wav")[1], slice(15_000, 20_000)
    assert len(cleaned) == len(d) and cleaned[-4000:].std() < 0.03 * d[-4000:].std()
    assert np.corrcoef(cleaned[talk], d[talk])[0, 1] > 0.4  # the talker is kept, and is in time


@pytest.mark.parametrize(
    ("model", "name", "options", "cause"),
    [
        (tw.NLMS(2), "f.o", {"target": "thumbv6m-none-eabi"}, "floating-point unit"),
        (tw.NLMS(2), "f.o", {"target": "wasm32", "cpu": "cortex-m7"}, "cpu must be one of"),
        (tw.NLMS(2), "f.o", {"self_test": True}, "self_test does not apply"),
        (tw.NLMS(2), "f.c", {"target": "wasm32"}, "target does not apply"),
        (tw.NLMS(2), "math.o", {}, "would hide"),
        (tw.NLMS(2).freeze(), "f.o", {}, "a filter that learns"),
        (tw.NLMS(2, through=[0, 1], delay=-1), "f.o", {}, "cannot look ahead"),
        (tw.Equaliser([-1, 1]), "f.c", {}, "object file"),
    ],
)
def test_what_cannot_be_exported_is_refused_and_writes_nothing(model, name, options, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        tw.export(model, tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", [".c", ".o"])
def test_only_a_header_that_was_exported_is_replaced(suffix, tmp_path):
    model = tw.NLMS(2, initial_weights=[1, 0.5])
    for _ in range(2):
        tw.export(model, tmp_path / f"amp{suffix}")
    (tmp_path / "own.h").write_text("/* mine */\n")
    with pytest.raises(ValueError, match=r"own\.h was not written by tapwise"):
        tw.export(model, tmp_path / f"own{suffix}")
    assert (tmp_path / "own.h").read_text() == "/* mine */\n" and not (tmp_path / f"own{suffix}").exists()
