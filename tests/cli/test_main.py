import logging
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import typer
from signals import noise

import tapwise as tw
from tapwise.cli import app, terminal
from tapwise.report.progress import sample_bar

COMMANDS = list(typer.main.get_command(app).commands)


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_s_help_has_an_example(tapwise, command):
    assert f"tapwise {command} " in tapwise(f"{command} --help").out.partition("For example:")[2]


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from tapwise.cli import run\n"
        f"for command in {COMMANDS}: run([command, '--help'])\n"
        "sys.exit(str({'numpy', 'numba', 'scipy', 'matplotlib', 'pyarrow'} & sys.modules.keys()))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr == "set()\n"


def test_version_and_no_arguments(tapwise):
    assert tapwise("--version").out == f"tapwise {tw.__version__}\n"
    assert "identify" in tapwise("").out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("identfy", "identfy"),
        ("identify", "Missing argument"),
        ("identify a.npy --branches many", "--branches"),
        ("identify a.npy --taps 3", "two lengths"),
        ("identify missing.csv", "does not exist"),
        ("identify a.npy --input 9", "no signal '9'"),
        ("show a.npy --json", "not a tapwise model"),
        ("apply f.json a.npy", "--output"),
        ("adapt a.npy a.npy -o b.npy", "same"),
    ],
)
def test_a_fault_is_one_line(tapwise, line, cause):
    np.save("a.npy", noise((200, 2)))
    assert cause in tapwise(line).fault


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("identify a.csv --save a.csv", "is an input"),
        ("identify a.csv --save link.json", "is an input"),
        ("identify missing.csv --test a.csv --save a.csv", "is an input"),
        ("identify a.csv --save no/f.json", "folder no does not exist"),
        ("identify a.csv --save .", "it is a folder"),
        ("identify a.csv --plot fit.gif", "must end in"),
        ("identify a.csv --plot f.png --save ./f.png", "two results"),
        ("apply a.csv missing.csv -o a.csv", "is an input"),
        ("adapt missing.csv -o b.csv --resume a.csv --save a.csv", "is an input"),
    ],
)
def test_outputs_are_checked_before_anything_is_read(tapwise, line, cause):
    Path("a.csv").write_text("unreadable")
    Path("link.json").symlink_to("a.csv")
    assert cause in tapwise(line).fault
    assert Path("a.csv").read_text() == "unreadable"
    assert len(list(Path().iterdir())) == 2


@pytest.mark.parametrize(
    ("error", "cause"), [(MemoryError(), "out of memory"), (OSError(28, "No space left"), ": No space left")]
)
def test_the_machine_s_faults_are_one_line(tapwise, monkeypatch, error, cause):
    def fail(path):
        raise error

    monkeypatch.setattr("tapwise.filters.base.load", fail)
    assert cause in tapwise("show f.json").fault


@pytest.mark.parametrize("findings", [{"identification": "mine"}, {"identification": {"nmse_db": 1}}])
def test_damaged_findings_are_named(tapwise, findings):
    model = tw.NLMS(2)
    model.findings = findings
    model.save("f.json")
    assert "findings" in tapwise("show f.json").fault


def test_names_cannot_steer_the_terminal(tapwise):
    model = tw.NLMS(2)
    model.labels = {"input": ["[bold]a\x1b[2J:smile:"]}
    model.save("f.json")
    assert "[bold]a [2J:smile:" in tapwise("show f.json").out
    assert "\x1b" not in tapwise("show", "a\x1b[2J\nb").fault


def test_compiling_is_explained_once(capsys):
    with terminal.plain_messages():
        for _ in range(2):
            logging.getLogger("tapwise.compiler").info("compiling")
    assert capsys.readouterr().err.count("only once") == 1


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_shows_only_on_a_terminal(capsys, monkeypatch, is_terminal):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    with sample_bar("Applying", None) as advance:
        advance(1234)
    out, err = capsys.readouterr()
    assert not out
    assert "1,234 samples" in err if is_terminal else not err


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_command_leaves_no_file(tmp_path, number):
    np.save(tmp_path / "a.npy", noise((500_000, 2)))
    line = "-m tapwise adapt a.npy -o out.csv --filter RLS --taps 1500 --save f.json"
    with subprocess.Popen(
        [sys.executable, *line.split()],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # background jobs ignore it
    ) as process:
        while not any(tmp_path.glob(".tapwise-*.csv")) and process.poll() is None:
            time.sleep(0.05)
        time.sleep(0.3)
        process.send_signal(number)
        said = process.communicate()[1]
    assert process.returncode == 128 + number
    assert "Traceback" not in said
    assert [path.name for path in tmp_path.iterdir()] == ["a.npy"]
