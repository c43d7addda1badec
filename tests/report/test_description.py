"""What a model says that it is, in words and in a notebook."""

import base64
import re
from xml.etree import ElementTree

from signals import noise, through

import tapwise as tw
from tapwise.report.view import View

X = noise(500)
D = through([0, 1, 0.5], X)


def test_a_fitted_filter_is_what_it_is_until_it_adapts(tmp_path):
    tw.NLMS(2, step=0.1, delay=1).fit(X, D).save(tmp_path / "f.json")
    f = tw.load(tmp_path / "f.json")
    view = View.of(f.freeze())
    assert (view.name, view.facts["settings"], view.as_json()["filter"]) == ("FIR filter", "taps=2 delay=1", "NLMS")
    assert repr(f) == "<FIR filter: taps=2 delay=1, 2 parameters>"
    f.adapt(0.0, 0.0)
    assert View.of(f.freeze()).name == "NLMS"
    assert repr(f).startswith("NLMS(taps=2, ") and "step=0.1" in repr(f)


def test_one_quick_sample_is_adapting_too():
    f = tw.NLMS(3).fit(X, D)
    f.adapt(1.0, 1.0)
    assert not f.freeze().fitted


def test_a_notebook_shows_the_table_and_figure_and_names_stay_text():
    assert tw.NLMS(2)._repr_html_() is None
    found = tw.identify(X, D, branches=0, effort=0.1)
    found.model.labels["input"] = ["<script>&$x$"]
    html = found.model._repr_html_()
    page = ElementTree.fromstring(re.sub("(<img[^>]*)>", r"\1/>", html))
    cells = [cell.text for cell in page.iter("td")]
    assert "<script>&$x$" in cells and f"{found.error_db:.2f} dB" in cells
    assert base64.b64decode(page.find("img").get("src").partition(",")[2]).startswith(b"\x89PNG")
    assert "NLMS" not in "".join(page.itertext())
