"""Model files that a release wrote open whole, and learn on."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from releases.scenes import SCENES

import tapwise as tw

HERE = Path(__file__).parent


def named(files):
    return pytest.mark.parametrize("file", sorted(files), ids=lambda file: f"{file.parent.name}/{file.name}")


def opened(file, folder):
    text = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
    (folder / "model.json").write_bytes(text)
    return tw.load(folder / "model.json"), json.loads(text)


@named(HERE.glob("format-*/*.json.gz"))
def test_a_filter_opens_at_any_stage_of_its_life_and_has_no_setback(file, tmp_path):
    name = file.name.removesuffix(".json.gz")
    scene, expected = SCENES[name], json.loads(gzip.decompress(file.with_name("expected.gz").read_bytes()))[name]
    f, contents = opened(file, tmp_path)
    f.save(tmp_path / "again.json")
    for each in (f, tw.load(tmp_path / "again.json")):
        assert each.about == contents["about"]
        assert each.samples == scene.stop
        np.testing.assert_allclose(scene.prediction(each), expected["prediction"], atol=1e-6)
        np.testing.assert_array_less(scene.future(each), np.add(expected["future"], 3))


@named(HERE.glob("streams/*"))
def test_a_stream_goes_on_as_it_did(file, tmp_path):
    """Each was saved in mid-stream, with the signals that came next and the errors that they gave."""
    f, contents = opened(file, tmp_path)
    x, d, errors = (np.array(f.about[name]) for name in ("x", "d", "error"))
    found = f.adapt(x, d).error.real
    if contents["version"] == 1 and isinstance(getattr(f, "activation", None), tw.Spline):
        # Since format 1 the default drift moves a spline as a whole, so later updates differ a little.
        np.testing.assert_allclose(found[:2], errors[:2], atol=1e-4)
        assert np.linalg.norm(found - errors) < 0.05 * np.linalg.norm(errors)
    elif contents["version"] == 1 and isinstance(f, tw.EchoCanceller):
        # Its rooms learn by other equations than format 1's, so only the block that was under way is the same.
        np.testing.assert_allclose(found[:15], errors[:15], atol=1e-4)
        assert np.linalg.norm(found) < 1.1 * np.linalg.norm(errors)
    else:
        np.testing.assert_allclose(found, errors, atol=1e-4)


@named(HERE.glob("frozen/*"))
def test_a_frozen_model_goes_on_as_it_did(file, tmp_path):
    f, _ = opened(file, tmp_path)
    np.testing.assert_allclose(f.filter(f.about["x"]).real, f.about["y"], atol=1e-12)


@named(HERE.glob("format-*/identified.json.gz"))
def test_what_identify_found_becomes_the_findings(file, tmp_path):
    f, contents = opened(file, tmp_path)
    assert f.findings == {name: entry for name, entry in contents["about"].items() if name != "scene"}
    assert f.freeze().fitted
