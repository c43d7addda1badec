"""The cache of compiled kernels, tried in fresh processes on a copy of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tapwise

SCRIPT = """
import logging, tapwise
logging.basicConfig(); logging.getLogger("tapwise").setLevel("INFO")
print(float(tapwise.ScaledTanh(0, adaptive=False)({})).__round__(6))
"""


@pytest.fixture
def package(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    return Path(shutil.copytree(Path(tapwise.__file__).parent, tmp_path / "tapwise", ignore=ignored))


def start(package, script, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment |= {"PYTHONPATH": str(package.parent), **variables}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", script], env=environment, **pipes)


def run(package, script=None, **variables):
    """What the script printed, and whether it compiled."""
    output, log = start(package, script or SCRIPT.format(2.0), **variables).communicate()
    assert "Traceback" not in log, log
    return output.strip(), "compiling" in log


def test_a_second_process_hits_the_cache_and_an_edit_to_a_callee_misses_it(package):
    assert run(package) == ("2.0", True)
    assert run(package) == ("2.0", False)
    callee = package / "activations" / "scaled_tanh.py"
    callee.write_text(callee.read_text().replace("return s * (1 -", "return s * (3 -"))
    assert run(package) == ("6.0", True)


def test_it_works_where_no_folder_is_writable(package):
    for folder in [package, *(path for path in package.rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()  # a file in its place stops even root
    nowhere = {name: str(package / "__pycache__" / "x") for name in ("HOME", "XDG_CACHE_HOME", "LOCALAPPDATA")}
    assert run(package, **nowhere) == run(package, **nowhere) == ("2.0", True)


def test_eight_cold_starts_with_two_signatures_do_not_mix_them_up(package):
    scripts = [SCRIPT.format(2.0), SCRIPT.format("3 + 0j").replace("float(", "abs(complex(").replace(").__", ")).__")]
    processes = [start(package, script) for script in scripts * 4]
    assert [process.communicate()[0].strip() for process in processes] == ["2.0", "3.0"] * 4
    assert [run(package, script) for script in scripts] == [("2.0", False), ("3.0", False)]


def test_every_part_stays_within_its_arrays_on_narrow_registers(package):
    """With bounds checks on, and with the 128-bit code that ARM and old x86 machines get."""
    script = Path(__file__).with_name("bounds.py").read_text()
    assert run(package, script, NUMBA_BOUNDSCHECK="1", NUMBA_CPU_NAME="generic")[0] == "the checks bite"
