from pathlib import Path

import numpy as np
import pytest
from signals import noise, through

import tapwise as tw
from tapwise.cli.settings import make_filter, public
from tapwise.io.blocks import BLOCK
from tapwise.report.settings import settings_text


def record(samples=3000):
    x = noise(samples)
    return x, through([0.8, -0.4, 0.2], x) + 0.01 * np.sin(np.arange(samples))


def write(name, x, d):
    np.save(name, np.column_stack([x, d]))


def test_output_and_error_are_those_of_textbook_lms(tapwise):
    write("a.npy", *(pair := record(400)))
    report = tapwise("adapt a.npy -o out.npy --filter lms --taps 3 --set step=0.05 --json --plot curve.svg").json
    weights, window, errors = np.zeros(3), np.zeros(3), []
    for x, d in zip(*pair, strict=True):
        window = np.r_[x, window[:-1]]
        errors.append(d - weights @ window)
        weights += 0.05 * errors[-1] * window
    np.testing.assert_allclose(np.load("out.npy"), np.column_stack([pair[1] - errors, errors]), atol=1e-12)
    assert report["nmse_db"] == pytest.approx(10 * np.log10(np.sum(np.square(errors)) / np.sum(pair[1] ** 2)))
    assert report["final_nmse_db"] < -35
    assert Path("curve.svg").stat().st_size


@pytest.mark.parametrize("delay", [0, -3])
def test_resuming_continues_the_stream(tapwise, delay):
    x, d = record(BLOCK + 500)
    for name, part in (("whole", slice(None)), ("first", slice(200)), ("second", slice(200, None))):
        write(name, x[part], d[part])
    choice = f"--filter NLMS --taps 8 --set delay={delay} --set step=0.1"
    tapwise(f"adapt whole.npy -o w.npy {choice}")
    tapwise(f"adapt first.npy -o f.npy {choice} --save half.json")
    tapwise("adapt second.npy -o s.npy --resume half.json")
    whole = np.load("w.npy")
    np.testing.assert_allclose(whole.sum(1), d, atol=1e-12)  # aligned and full length
    np.testing.assert_allclose(np.load("s.npy"), whole[200:], atol=1e-9)


def test_a_resumed_model_can_be_retuned_and_restarted(tapwise):
    x, d = record()
    tw.FIRFilter(3, rule=tw.Gradient(0.3, leakage=1e-6)).fit(x, d).save("old.json")
    write("a.npy", x, d)
    tapwise("adapt a.npy -o out.npy --resume old.json --restart --set rule.step=0.01 --save new.json")
    assert tw.load("new.json").rule == tw.Gradient(0.01, leakage=1e-6)
    assert np.load("out.npy")[0, 0] == pytest.approx(0.8 * x[0], abs=0.01)
    assert "taps is fixed" in tapwise("adapt a.npy -o out.npy --resume old.json --taps 4").fault


def test_scores_are_dropped_once_a_model_adapts(tapwise):
    write("a.npy", *record())
    tapwise("identify a.npy --branches 0 --save old.json")
    tapwise("adapt a.npy -o out.npy --resume old.json --save new.json")
    assert "nmse_db" in tapwise("show old.json --json").json
    assert "nmse_db" not in tapwise("show new.json --json").json
    assert tw.load("new.json").labels.keys() == {"input", "target"}


@pytest.mark.parametrize("name", sorted(public(tw.Filter).keys() - {"Committee"}))  # whose members only Python can give
def test_every_public_filter_adapts_and_is_shown(tapwise, name):
    x = noise(8000)
    np.savez("a.npz", x=x, d=0.5 * x, fs=16000)
    needs = {
        "FIRNetwork": "--set units=1,2,1 --taps 2,2",
        "StateSpace": "--set order=1",
        "WienerHammerstein": "--taps 2,2",
    }.get(name, "")
    report = tapwise(f"adapt a.npz -o out.npz --filter {name} {needs} --save f.json --json").json
    assert report["final_nmse_db"] < -6
    assert np.load("out.npz")["error"].shape == x.shape
    assert tapwise("show f.json --json --plot f.png").json["filter"] == name
    assert name in tapwise("show f.json").out
    assert f"  {name} " in tapwise("adapt --list").out


def test_a_filter_that_needs_a_rate_takes_the_file_s():
    made = make_filter("EchoCanceller", ["activation=hinges"], 16000)
    assert (made.rate, made.activation) == (16000, "hinges")
    with pytest.raises(ValueError, match="--set rate"):
        make_filter("EchoCanceller", [], None)


def test_discovery_misses_no_filter():
    exported = (getattr(tw, name) for name in tw.__all__)
    filters = {item for item in exported if isinstance(item, type) and issubclass(item, tw.Filter)}
    assert set(public(tw.Filter).values()) == filters - {tw.Filter}


def test_settings_are_read_and_written_in_the_same_words():
    words = "taps=5,10 rule=Gradient rule.window=3 rule.loss=log-cosh starts=1 scale=None activation=LinearTanh"
    made = make_filter("wiener-hammerstein", words.split(), None)
    rule = tw.Gradient(window=3, loss="log-cosh")
    expected = tw.WienerHammerstein((5, 10), activation=tw.LinearTanh(), rule=rule, starts=1, scale=None)
    assert made.settings() == expected.settings()
    assert settings_text(made) == words


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--filter LSM", "choose from"),
        ("--filter NLMS --set step=2.5", "(0, 2)"),
        ("--filter NLMS --rule Kalman", "no setting 'rule'"),
        ("--filter NLMS --set step", "NAME=VALUE"),
        ("--filter NLMS --set step.size=1", "no settings of its own"),
        ("--filter NLMS --set step=print(1)", "'print(1)'"),
        ("--filter NLMS --taps 1000000000", "taps must be"),
        ("--filter FIRNetwork", "--set units"),
        ("--set step=0.1", "rule.step"),
        ("--set frozen=3", "wrong kind"),
        ("--filter LMS --set step=5", "diverged at sample"),
        ("--filter LMS --resume a.npy", "not both"),
    ],
)
def test_a_bad_choice_is_named_and_nothing_is_written(tapwise, options, cause):
    write("a.npy", *record())
    assert cause in tapwise(f"adapt a.npy -o out.npy --save f.json {options}").fault
    assert [path.name for path in Path().iterdir()] == ["a.npy"]


def test_a_warning_is_a_note(tapwise):
    write("a.npy", x := noise(5000), -x)
    said = tapwise("adapt a.npy -o out.npy --filter LogFilter --set initial_log=0").err.splitlines()
    assert all(line.startswith("note: ") for line in said)
    assert "wrong sign" in said[-1]
