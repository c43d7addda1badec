import json

import numpy as np
import pytest
from signals import cascade, noise

import tapwise as tw


@pytest.fixture
def saved(tmp_path):
    f, x = tw.WienerHammerstein((2, 3), starts=2), noise(450)
    f.adapt(x, cascade(x))
    f.about["note"] = {"class": "mine", "settings": {}}
    f.save(tmp_path / "model.json")
    return tmp_path / "model.json"


def test_about_is_kept_as_it_is(saved):
    assert tw.load(saved).about == {"note": {"class": "mine", "settings": {}}}


MEMBER = ("state", "learned", "members", "0")


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        (("format",), "other", "not a tapwise model"),
        (("version",), 99, "format version 99.*Upgrade"),
        (("filter", "class"), "os.system", "'os.system', which is not defined"),
        (("filter",), {"class": "Spline", "settings": {}}, "holds no filter"),
        (("filter", "settings", "taps"), [10**9, 1], "taps must be"),
        (("filter", "settings", "taps"), [3000, 3000], "at most 4,096 parameters"),
        (("filter", "settings", "taps"), [3, 3], "should be float64 of shape"),
        (("filter", "settings", "colour"), 1, "colour"),
        (("layout", "inputs"), 10**9, "inputs must be"),
        (("layout", "dtype"), "object", "cannot load"),
        (("state",), {}, "lacks"),
        (("state", "learned", "race", "leading"), 7, "impossible"),
        (("state", "learned", "race", "epoch"), 10**9, "impossible"),
        (("state", "learned", "race", "length"), 0, "impossible"),
        ((*MEMBER, "levels", "count"), -5, "impossible"),
        ((*MEMBER, "structure", "output_scale"), [float("nan")], "not finite"),
        ((*MEMBER, "structure", "past", "0", "derivatives"), [[0, 0, 1e6, 0, 0, 0, 0]] * 3, "outside the curve"),
    ],
)
def test_a_damaged_file_gets_a_clear_error(saved, place, value, cause):
    contents = entry = json.loads(saved.read_text())
    for key in place[:-1]:
        entry = entry[key]
    entry[place[-1]] = value
    saved.write_text(json.dumps(contents))
    with pytest.raises(ValueError, match=cause):
        tw.load(saved)


@pytest.mark.parametrize("text", [b"", b'{"format": "tapwise mo', b"\x80\x04pickle", b"[]", b"[" * 100_000])
def test_a_foreign_or_truncated_file_gets_a_clear_error(tmp_path, text):
    (tmp_path / "model.json").write_bytes(text)
    with pytest.raises(ValueError, match="not a tapwise model"):
        tw.load(tmp_path / "model.json")


def test_a_large_covariance_takes_little_more_than_the_bytes_of_its_half(tmp_path):
    f, x = tw.RLS(200), noise(600, dtype=complex)
    f.adapt(x[:500], x[1:501])
    f.save(tmp_path / "model.json")
    assert (tmp_path / "model.json").stat().st_size < 1.5 * 16 * 200 * 201 / 2
    np.testing.assert_allclose(tw.load(tmp_path / "model.json").adapt(x, x).error, f.adapt(x, x).error, atol=1e-9)
    (tmp_path / "model.json").write_text((tmp_path / "model.json").read_text().replace("[200, 200]", "[90000, 90000]"))
    with pytest.raises(ValueError, match="has 20,100 numbers"):
        tw.load(tmp_path / "model.json")


def test_a_failed_save_leaves_the_old_file(saved):
    before, f = saved.read_bytes(), tw.load(saved)
    f.about["bad"] = object()
    with pytest.raises(ValueError, match="about"):
        f.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]
