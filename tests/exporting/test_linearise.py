"""Small-signal systems, against finite differences of the response and against known plants."""

import numpy as np
import pytest
from scipy.io import loadmat
from scipy.signal import StateSpace, dlsim, lfilter
from signals import noise
from stages import equations, frozen, run_stages

import tapwise as tw
from tapwise.model.stages import Curves, Taps

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
CENTRES = tw.Spline(20).centres(False)
SQUARE = CENTRES**2 - 0.4**2 / 3  # a spline with these coefficients is z^2 exactly


def assert_tangent(model, at, settling):
    level = model.resting_input if at is None else np.array(at)
    change, held = noise((40, len(level)), 5, level.dtype), np.tile(level, (settling + 40, 1))
    nudge = np.r_[0 * held[:settling], 1e-5 * change]
    up, down = (run_stages(model.stages, held + sign * nudge)[settling:] for sign in (1, -1))
    truth = np.ascontiguousarray((up - down) / 2e-5).view(float)
    np.testing.assert_allclose(dlsim(model.linearise(at), change.view(float))[1], truth, atol=1e-6)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("outputs", [1, 3])
def test_a_network_about_rest_and_about_a_level(dtype, outputs):
    mirrored, spline = dtype is complex, tw.Spline(6)
    model = frozen(
        Taps(noise((3, 2 + 2 * mirrored, 4), 0, dtype) / 3, noise(3, 1, dtype), 2, mirrored),
        Curves(spline, spline.initial(mirrored) + 0.2 * noise((3, 9), 2, dtype)),
        Taps(noise((outputs, 3, 2), 3, dtype), noise(outputs, 4, dtype)),
        rest=noise(2, 6, dtype),
    )
    for at in (None, noise(2, 7, dtype)):
        assert_tangent(model, at, 20)
    assert len(model.linearise().A) == 6 * min(2, outputs) * (1 + mirrored)


def test_feedback_is_linearised_where_it_settles():
    matrix = [[0, 0.2, 1, 0, 0], [0, 0.5, 0.5, 0.2, -0.3], [0, 0, -0.3, 0.4, 0.1], [1, 0.1, 1, 1, 0.5]]
    model = frozen(equations(matrix, 2, shapes=np.tanh(CENTRES), steepness=[30], first_lag=3))
    assert_tangent(model, [1.5], 100)


def test_an_integrator_has_no_equilibrium_but_its_speed_has():
    """v' = v + (u - v^2 - v) / 10 settles at v = 1 for u = 2, while the position runs on."""
    matrix = [[0, 0, 1, 0, 0], [0, 0.1, 0.9, 0, -0.1], [0, 0, 1, 1, 0], [0, 0, 0, 1, 0]]
    system = frozen(equations(matrix, 2, shapes=SQUARE, steepness=[0])).linearise(2)
    np.testing.assert_allclose(np.sort(np.linalg.eigvals(system.A)), [0.7, 1], atol=1e-9)


def test_an_unstable_equilibrium_is_found():
    """The logistic map s' = u + s / 2 - s^2 oscillates round s = 1 for u = 1.5."""
    model = frozen(equations([[0, 0, 1, 0], [0, 1, 0.5, -1], [0, 0, 1, 0]], 1, shapes=SQUARE, steepness=[0]))
    np.testing.assert_allclose(model.linearise(1.5).A, [[-1.5]], atol=1e-9)


@pytest.fixture(scope="module")
def plant():
    x = noise(2000)
    f = tw.StateSpace(1, delay=3).fit(x, lfilter([0, 0, 0, 0, 0.2], [1, -0.9], x))
    f.labels["rate"] = 50
    return f


def test_one_line_takes_it_to_python_control(plant):
    control = pytest.importorskip("control")
    s = plant.linearise()
    system = control.ss(s.A, s.B, s.C, s.D, s.dt)
    hertz = np.array([0.1, 1, 10])
    z = np.exp(2j * np.pi * hertz / 50)
    assert isinstance(s, StateSpace) and system.dt == 0.02
    np.testing.assert_allclose(system.frequency_response(2 * np.pi * hertz).complex, 0.2 * z**-3 / (z - 0.9), 1e-5)


def test_matlab_gets_the_same_matrices(plant, tmp_path):
    tw.export(plant, tmp_path / "plant.mat")
    saved, system = loadmat(tmp_path / "plant.mat"), plant.linearise()
    for name in "ABCD":
        np.testing.assert_array_equal(saved[name], getattr(system, name), strict=True)
    assert (saved["Ts"], saved["latency"]) == (0.02, 0)
    tw.export(tw.NLMS(1), tmp_path / "gain.mat")
    assert loadmat(tmp_path / "gain.mat")["Ts"] == -1


def test_a_model_that_looks_ahead_says_what_makes_it_causal():
    f, x = tw.NLMS(4, delay=-2, initial_weights=[1, 2, 3, 4]), noise(20)
    with pytest.warns(UserWarning, match="latency=2 makes it causal"):
        np.testing.assert_allclose(dlsim(f.linearise(), x)[1][2:, 0], f.predict(x)[:-2])
    np.testing.assert_allclose(dlsim(f.linearise(latency=5), x)[1][5:, 0], f.predict(x)[:-5])
    with pytest.raises(ValueError, match="needs latency=2"):
        f.linearise(latency=1)


@pytest.mark.parametrize("at", [[1, 2], 1j, np.nan, "high"])
def test_an_impossible_level_is_refused(at):
    with pytest.raises(ValueError, match="at must be a finite real number"):
        tw.NLMS(2).linearise(at)


def test_too_many_states_are_refused_before_memory_runs_out():
    with pytest.raises(ValueError, match="100,001 states"):
        tw.NLMS(2, delay=100_000).linearise()
