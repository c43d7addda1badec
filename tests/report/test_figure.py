from dataclasses import replace

import numpy as np
import pytest
from signals import noise, through

import tapwise as tw
from tapwise.model.stages import Curves, Taps
from tapwise.report.figure import model_figure
from tapwise.report.view import View

pytestmark = pytest.mark.filterwarnings("error::UserWarning")  # such as a layout that collapsed


def panels(figure):
    figure.draw_without_rendering()
    return {axes.get_title("left"): axes for axes in figure.axes}


def drawn(*stages):
    return panels(model_figure(View.of(replace(tw.NLMS(1).freeze(), stages=stages))))


@pytest.fixture(scope="module")
def found():
    x = np.random.default_rng(0).uniform(-1, 2, 2000)
    return tw.identify(x, np.tanh(x) + 1e-3 * noise(2000), taps=(1, 1), branches=1, effort=0.05)


def test_the_curve_is_the_plant_s_over_the_range_of_the_data(found):
    s, z = panels(found.plot())["Curve, as far as the data went"].lines[0].get_data()
    before, after = found.model.layers
    x = (s - before.biases[0]) / before.taps.item()
    np.testing.assert_allclose([x.min(), x.max()], [-1, 2], atol=0.02)
    np.testing.assert_allclose(z * after.taps.item() + after.biases[0], np.tanh(x), atol=0.005)


def test_plot_saves_and_uses_the_rate(found, tmp_path):
    spectra = panels(found.plot(tmp_path / "fit.pdf", rate=2e6))["Spectra"]
    assert (tmp_path / "fit.pdf").read_bytes().startswith(b"%PDF")
    assert spectra.get_xlabel() == "frequency (kHz)"
    assert spectra.get_xlim()[1] == pytest.approx(1000)
    assert "rate" not in found.model.labels
    for options in ({"path": tmp_path / "fit.txt"}, {"path": tmp_path / "no" / "fit.png"}, {"rate": -1}):
        with pytest.raises(ValueError, match=r"cannot write|rate"):
            found.plot(**options)


def test_a_linear_model_with_several_channels_has_no_rival_and_no_curve():
    x = noise((1000, 5))
    shown = panels(tw.identify(x, through([0, 0, 1, 0.5], x[:, ::-1]), branches=0).plot())
    assert [line.get_label() for line in shown["Spectra"].lines] == ["measured", "model's error"]
    assert "Filter (8 of 25)" in shown
    assert not any("Curve" in title for title in shown)


def test_complex_curves_are_amplitude_and_phase():
    amplitude, spline = np.linspace(0, 2, 129), tw.Spline(200)
    gains = np.exp((1j - 0.3) * spline.centres(True) + 3j)
    taps = Taps(np.ones((1, 1, 1), complex), np.zeros(1), 0)
    shown = drawn(taps, Curves(spline, gains[None], np.array([[0.0, 2.0]])), taps)
    heights, turns = (shown[name].lines[0].get_ydata() for name in ("AM/AM, as far as the data went", "AM/PM"))
    np.testing.assert_allclose(heights, amplitude * np.exp(-0.3 * amplitude), atol=1e-4)
    np.testing.assert_allclose(turns, np.degrees(amplitude[:-1]), atol=1e-4)


def test_taps_stand_at_their_lags():
    lags, heights = drawn(Taps(np.array([[[1.0, -0.5]]]), np.zeros(1), -1))["Filter"].lines[0].get_data()
    assert (lags.tolist(), heights.tolist()) == ([-1, 0], [1, -0.5])


def test_a_deep_network_has_a_panel_for_each_layer():
    shown = panels(model_figure(View.of(tw.FIRNetwork((1, 2, 2, 2, 1), (2, 2, 2, 2)).freeze())))
    assert {f"Filter of layer {layer}" for layer in (1, 2, 3, 4)} <= shown.keys()


def test_names_are_not_read_as_mathematics(found):
    name = r"$\frac{$ _x"
    shown = panels(model_figure(View.of(replace(found.model.freeze(), inputs=(name,), targets=("$^$",)))))
    assert name in shown["Filter before the curve"].figure.texts[1].get_text()
