"""Exported C against `filter`, or against the stages' equations in NumPy."""

import math
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from compiling import COMPILERS, STRICT, built, mismatch_db, needs_compiler, run
from feedback_plants import random_plant
from scipy.signal import lfilter
from signals import cascade, noise, through
from stages import equations, frozen, run_stages

import tapwise as tw
from tapwise.model.stages import Curves, Taps

pytestmark = [needs_compiler, pytest.mark.filterwarnings("error::UserWarning", "ignore::tapwise.OutOfRangeWarning")]
BOUNDS = {None: -80, "double": -200}
X, PAIR, IQ = noise(2000), noise((2000, 2), 1), noise(2000, 2, complex)


def adapted(f, x, d):
    f.adapt(x, d)
    return f


def ringing(x):
    return random_plant(np.random.default_rng(0), 2, 1)(x)


LEARNED = {
    "a delay and offsets": lambda: (tw.NLMS(7, delay=130, bias=True).fit(X + 50, np.roll(X, 132) - 20), X + 50),
    "two channels, looking ahead": lambda: (tw.RLS(5, delay=-2).fit(PAIR, through([1, 0.5], PAIR[:, ::-1])), PAIR),
    "complex taps": lambda: (adapted(tw.NLMS(3), IQ, through([1, 0.5j], IQ)), IQ),
    "one tap": lambda: (adapted(tw.LogFilter(step=0.02), X, 0.8 * X), X),
    "a cascade": lambda: (adapted(tw.WienerHammerstein((3, 4), delay=1, starts=2), X + 5, cascade(X)), X + 5),
    "a conjugate": lambda: (
        adapted(tw.WienerHammerstein((2, 2), conjugate=True, starts=2), IQ, IQ / (1 + abs(IQ)) + 0.1 * IQ.conj()),
        IQ,
    ),
    "feedback": lambda: (adapted(tw.StateSpace(2, 1, delay=3, starts=2), X + 5, np.roll(ringing(X), 3)), X + 5),
}


@pytest.mark.parametrize("name", LEARNED)
def test_it_matches_the_filter_in_blocks_of_any_size(name, tmp_path):
    f, x = LEARNED[name]()
    louder = x.mean(0) + 1.5 * (x - x.mean(0))
    for (precision, bound), compiler in zip(BOUNDS.items(), COMPILERS * 2, strict=False):
        respond = built(f, tmp_path, precision, compiler)
        for signal in (x, louder):
            f.restart()
            assert mismatch_db(respond(signal), f.filter(signal)) < bound


def test_a_single_precision_filter_with_an_offset(tmp_path):
    x = (X + 3000).astype(np.float32)
    f = tw.NLMS(3, bias=True).fit(x, through([0.8, -0.4, 0.2], X).astype(np.float32))
    f.restart()
    assert mismatch_db(built(f, tmp_path)(x), f.filter(x)) < -80


class Kinked(tw.Curve):
    """A dead zone, a jump and a bend."""

    def curve(s, a):
        if abs(s) < a / 3:
            return 0.0, 0.0, 0.0
        return math.atan(s) + 0.1 * s, 1 / (1 + s * s) + 0.1, 0.0


def network(activations, dtype):
    """Two inputs and outputs, three units in each hidden layer, and a curve on the output too."""
    stages, inputs = [], 2
    for seed, (activation, units) in enumerate(zip(activations, (3,) * (len(activations) - 1) + (2,), strict=True)):
        initial = activation.initial(dtype is complex)
        spread = noise((units, len(initial)), seed, dtype if len(initial) > 1 else float)
        stages.append(Taps(noise((units, inputs, 5), seed, dtype) / 3, noise(units, seed, dtype) / 4))
        stages.append(Curves(activation, (initial + 0.1 * spread * (initial != 0) * (initial != 1)).astype(dtype)))
        inputs = units
    return frozen(*stages, rest=np.zeros(2, dtype))


@pytest.mark.parametrize("dtype", [float, complex])
def test_a_deep_network_of_every_activation_far_beyond_its_knots(dtype, tmp_path):
    hard, straight = tw.LinearTanh(1.0, adaptive=False), tw.ScaledTanh(0.0, adaptive=False)
    model = network([tw.Spline(7, 1.5), Kinked(), tw.LinearTanh(0.4), straight, hard, tw.ScaledTanh(0.7)], dtype)
    x = np.r_[np.zeros((30, 2)), 3 * noise((1000, 2), 9, dtype)]
    for (precision, bound), compiler in zip(BOUNDS.items(), COMPILERS[::-1] * 2, strict=False):
        y = built(model, tmp_path, precision, compiler)(x[30:])
        assert mismatch_db(y, run_stages(model.stages, x)[30:]) < bound


class Logarithm(tw.Curve):
    def curve(s, a):
        return math.log(1 + a * s), a / (1 + a * s), s / (1 + a * s)


@pytest.mark.parametrize("precision", BOUNDS)
def test_a_table_is_as_accurate_as_the_header_says_up_to_where_the_curve_ends(precision, tmp_path):
    model = frozen(Taps(np.ones((1, 1, 1)), np.zeros(1)), Curves(Logarithm(), np.array([[0.6]])))
    respond, header = built(model, tmp_path, precision), (tmp_path / "amp.h").read_text()
    tolerance, low, high = map(float, re.search(r"tabulated to (\S+) of its size from (\S+) to (\d+)", header).groups())
    assert (low, high) == pytest.approx((-1 / 0.6, 16), abs=1e-3)
    s = np.linspace(-1.6, high, 5000).astype(np.float32).astype(float)
    y = respond(s)[:, 0]
    np.testing.assert_allclose(y, np.log(1 + 0.6 * s), tolerance + 2 * np.finfo(y.dtype).eps, 2 * tolerance)


def modes(poles, seed=0):
    """A sum of one-pole filters of unit power, as dense equations in a random basis, and its response."""
    gains, order = np.sqrt(np.maximum(1 - np.square(poles), 1e-5)), len(poles)
    turn = np.linalg.qr(noise((order, order), seed))[0]
    matrix = np.block([[np.zeros((order, 1)), turn @ gains[:, None], turn * poles @ turn.T], [0, 0, turn.sum(1)]])

    def respond(x):
        return sum(lfilter([0, gain], [1, -pole], x) for gain, pole in zip(gains, poles, strict=True))

    return frozen(equations(matrix, order)), respond


@pytest.mark.parametrize(
    ("poles", "flags"),
    [([0.999999, 0.3, -0.5], ["-O2"]), ([1, 0.9999, 0], ["-O3", "-ffast-math"]), (1 - np.geomspace(1e-5, 1, 40), [])],
    ids=["slow among fast", "an integrator under fast maths", "order 40"],
)
def test_slow_poles_hold_in_single_precision(poles, flags, tmp_path):
    model, truth = modes(np.array(poles, float))
    x = np.r_[0.5 + noise(50_000), np.full(150_000, 0.5)]  # in a long step, small changes meet a large state
    assert mismatch_db(built(model, tmp_path, flags=flags)(x), truth(x)) < -100
    assert "double" not in (tmp_path / "amp.c").read_text()


def test_steep_curves_in_series_hold_in_single_precision(tmp_path):
    shape = np.tanh(tw.Spline(20).centres(False))
    matrix = [[0, 1, -1, 0, 0], [0.01, 0.2, 0, 0.5, 0], [0, 0.001, 0.999, 0, 0], [0, 0.1, 0.3, 0.2, 1]]
    model = frozen(equations(matrix, 1, shapes=[shape, shape], steepness=[1000, 30]))
    x = (X[:600] * np.geomspace(1e-4, 30, 600))[:, None]
    truth = run_stages(model.stages, x)
    for precision, bound in BOUNDS.items():
        y = built(model, tmp_path, precision)(x)
        assert max(mismatch_db(y[part], truth[part]) for part in (slice(100), slice(None))) < bound


def test_a_resonance_too_sharp_for_single_precision_gets_double_inside(tmp_path):
    pole = 0.999999 * np.exp(1j)
    model = frozen(equations([[0, 1e-3, pole.real, -pole.imag], [0, 0, pole.imag, pole.real], [0, 0, 1, 0]], 2))
    x = noise(200_000)
    truth = lfilter([0, 1e-3], [1, -pole], x).real
    with pytest.warns(UserWarning, match="works in double inside"):
        assert mismatch_db(built(model, tmp_path)(x), truth) < -120
    assert "typedef float amp_sample" in (tmp_path / "amp.h").read_text()
    assert -80 < mismatch_db(built(model, tmp_path, "single")(x), truth) < -30


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """Between them they use every template. Each has its self-test."""
    folder = tmp_path_factory.mktemp("sources")
    loop = equations([[0, 1, 0.5, 0], [0, 0.1, 0.9, -0.1], [0, 0, 1, 1]], 1, 1, np.arange(23) / 9 - 1, [30], 2)
    models = {
        "net": network([tw.Spline(), Kinked(), tw.LinearTanh(0.4), tw.ScaledTanh(0.7)], complex),
        "loop": frozen(loop, input_range=np.array([[-2.0], [3.0]]), rate=48000),
        "blank": tw.StateSpace(2, 1),
    }
    for name, model in models.items():
        tw.export(model, folder / f"{name}.c", self_test=True)
    return folder, [f"{name}.c" for name in models]


def test_every_compiler_builds_it_without_a_warning_or_a_variable(sources):
    folder, files = sources
    more = ["-Wshadow", "-Wconversion", "-Wdouble-promotion", "-Wmissing-prototypes", "-O2", "-fno-pie", "-c"]
    builds = [[compiler] for compiler in COMPILERS]
    if shutil.which("arm-none-eabi-gcc"):
        builds.append(["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"])
    for build in builds:
        run(*build, *STRICT, *more, *files, folder=folder)
        if shutil.which("nm"):
            symbols = run("nm", *(file[:-1] + "o" for file in files), folder=folder).decode()
            assert not re.findall(r" [bBdDC] \w+|alloc|__aeabi_d", symbols)


def test_the_header_serves_cpp_and_gives_the_facts(sources):
    folder, files = sources
    (folder / "plugin.cpp").write_text("""
        #include "loop.h"
        #include "net.h"
        static_assert(LOOP_RATE == 48000 && LOOP_DELAY == 2 && LOOP_LATENCY == 0 && LOOP_MULTIPLICATIONS == 15, "");
        static_assert(NET_INPUTS == 4 && NET_OUTPUTS == 4 && NET_RATE == 0, "");
        int main() {
            const float low[] = LOOP_INPUT_LOW, high[] = LOOP_INPUT_HIGH;
            loop_state loop;
            net_state net;
            return loop_self_test(&loop) + net_self_test(&net) + (low[0] != -2) + (high[0] != 3);
        }""")
    if not (cpp := shutil.which("c++")):
        pytest.skip("there is no C++ compiler")
    run(cpp, "-std=c++11", *STRICT[1:], "-fsyntax-only", "-x", "c++", *files, folder=folder)
    run(COMPILERS[0], "-c", *files, folder=folder)
    run(cpp, "plugin.cpp", "loop.o", "net.o", "-o", "plugin", folder=folder)
    assert run("./plugin", folder=folder) == b""


@pytest.mark.parametrize("precision", BOUNDS)
def test_the_self_test_passes_and_finds_a_wrong_tap_behind_a_long_delay(precision, tmp_path):
    tw.export(
        tw.NLMS(3, delay=5000, initial_weights=[1, 0.5, 0.25]), tmp_path / "a.c", self_test=True, precision=precision
    )
    source = (tmp_path / "a.c").read_text()
    assert len(source) < 12_000

    def outcome(text):
        (tmp_path / "a.c").write_text(text)
        run(COMPILERS[0], *STRICT, "-DA_TEST_MAIN", "a.c", "-lm", folder=tmp_path)
        return run("./a.out", folder=tmp_path)

    assert b"passed" in outcome(source)
    with pytest.raises(AssertionError, match="FAILED"):
        outcome(re.sub(r"0\.25\b|0\.25(?=f)", "0.251", source))


@pytest.mark.parametrize(("stem", "prefix"), [("3 band-EQ (é)", "model_3_band_EQ"), ("__$x", "x"), ("µ", "model")])
def test_names_stay_comments_and_identifiers(stem, prefix, tmp_path):
    f = tw.NLMS(1, initial_weights=[[[1], [2], [3]]])
    f.labels = {"input": ["*/ #error /* $prefix", "a\n#error\u202e??/", "*\\\n/ \ud800 Δp\\"], "target": "x" * 9000}
    tw.export(f, tmp_path / f"{stem}.c", self_test=True)
    header = (tmp_path / f"{stem}.h").read_text(encoding="utf-8")
    assert f"void {prefix}_init(" in header and "$prefix" in header and "Δp" in header
    for compiler in COMPILERS:
        run(compiler, *STRICT, "-fsyntax-only", f"./{stem}.c", folder=tmp_path)


@dataclass(frozen=True)
class Strange(tw.Spline):
    pass


class Rough(tw.Curve):
    def curve(s, a):
        return math.sin(1e6 * s), 0.0, 0.0


GAIN = Taps(np.ones((1, 1, 1)), np.zeros(1))


@pytest.mark.parametrize(
    ("model", "name", "options", "cause"),
    [
        (lambda: tw.EchoCanceller(8000), "a.c", {}, "EchoCanceller"),
        (lambda: frozen(GAIN, Curves(Strange(1), np.zeros((1, 4)))), "a.c", {}, "Strange"),
        (lambda: frozen(GAIN, Curves(Rough(), np.ones((1, 1)))), "a.c", {}, "Rough is too rough"),
        (lambda: frozen(GAIN, "clip"), "a.json", {}, "kind str"),
        (lambda: frozen(Taps(np.full((1, 1, 1), np.nan), np.zeros(1))), "a.c", {}, "'taps' should be finite"),
        (lambda: tw.NLMS(1, initial_weights=[1e40]), "a.c", {}, "too large for a float"),
        (lambda: "model.json", "a.c", {}, "not str"),
        (lambda: tw.NLMS(1), "a.cpp", {}, r"\.c, \.o, \.json, \.mat"),
        (lambda: tw.NLMS(1), 'a"b.c', {}, "cannot include"),
        (lambda: tw.NLMS(1), "math.c", {}, "would hide"),
        (lambda: tw.NLMS(1), "taken.c", {}, "taken.h: it is a folder"),
        (lambda: tw.NLMS(1), "a.c", {"precision": "half"}, "precision must be"),
        (lambda: tw.NLMS(1), "a.c", {"at": 0}, "at does not apply"),
        (lambda: tw.NLMS(1), "a.mat", {"rate": -1}, "rate must be"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_no_file(model, name, options, cause, tmp_path):
    (tmp_path / "a.c").write_text("mine")
    (tmp_path / "taken.h").mkdir()
    with pytest.raises(ValueError, match=cause):
        tw.export(model(), tmp_path / name, **options)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.c", "taken.h"]
    assert (tmp_path / "a.c").read_text() == "mine"


def test_the_manuals_program_runs(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "exporting.md").read_text(encoding="utf-8")
    (tmp_path / "main.c").write_text(re.search(r"```c\n(.*?)```", page, re.DOTALL)[1])
    tw.export(tw.NLMS(2, initial_weights=[1, 0.5]), tmp_path / "amp.c")
    run(COMPILERS[0], *STRICT, "main.c", "amp.c", "-lm", folder=tmp_path)
    assert run("./a.out", folder=tmp_path, given=b"2\n4\n").split() == [b"2", b"5"]
