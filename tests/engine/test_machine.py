"""A cache, a Numba or threads that are not as they should be."""

import errno
import os
import subprocess
import sys
import threading
from pathlib import Path

import numba
import numpy as np
import pytest
from threadpoolctl import threadpool_info

from tapwise.engine.numba_internals import cache_on_disk
from tapwise.fitting.threads import one_blas_thread


def triple(x):
    return 3 * x


@pytest.fixture
def compiles(tmp_path, monkeypatch):
    """Runs a new dispatcher on the cache in `tmp_path`, and says whether it had to compile."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def run():
        dispatcher = numba.njit(triple)
        cache_on_disk(dispatcher, is_stock=True)
        assert dispatcher(2.0) == 6
        return not dispatcher._cache_hits

    return run


@pytest.mark.parametrize(
    "damage", [lambda code: b"", lambda code: code[:-9], lambda code: code.replace(b"\xc3", b"\xcc")]
)
def test_a_damaged_cache_costs_one_compilation(compiles, tmp_path, damage):
    assert [compiles(), compiles()] == [True, False]
    (file,) = tmp_path.rglob("*.nbc")
    file.write_bytes(damage(file.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


def test_a_full_disk_costs_a_compilation_and_leaves_nothing(compiles, tmp_path, monkeypatch):
    def write_half(path, code, write=Path.write_bytes):
        write(path, code[:99])
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(Path, "write_bytes", write_half)
    assert [compiles(), compiles()] == [True, True]
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_cache_that_was_filled_ahead_is_used_when_it_is_read_only(compiles, monkeypatch):
    def refuse(*arguments, **options):
        raise PermissionError

    assert compiles()
    monkeypatch.setattr("tempfile.TemporaryFile", refuse)  # Numba's test of a folder. Permissions would not stop root.
    assert not compiles()


def test_another_processor_s_code_is_never_loaded(compiles, tmp_path, monkeypatch):
    compiles()
    (ours,) = tmp_path.rglob("*.nbc")
    monkeypatch.setattr(type(numba.njit(triple).targetctx.codegen()), "magic_tuple", lambda self: ("another",))
    assert [compiles(), compiles()] == [True, False]
    (theirs,) = set(tmp_path.rglob("*.nbc")) - {ours}
    theirs.write_bytes(ours.read_bytes())
    assert compiles()


def with_changed_numba(change, program, cache):
    """The numbers that a program prints after a change to a class that the quick pipeline derives from."""
    first = "import numpy as np; from numba.core.codegen import JITCodeLibrary as Library"
    line = [sys.executable, "-c", f"{first}; {change}; import tapwise as tw; {program}"]
    done = subprocess.run(line, env=os.environ | {"NUMBA_CACHE_DIR": str(cache)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return np.array(done.stdout.split(), float), done.stderr


def test_a_numba_that_differs_on_import_still_compiles(tmp_path):
    program = "print(tw.ScaledTanh(0, adaptive=False)(2.0))"
    printed, _ = with_changed_numba("Library.__init_subclass__ = None", program, tmp_path)
    assert printed == pytest.approx([2])


def test_a_numba_that_differs_in_use_gives_the_same_results_through_its_stock_pipeline(tmp_path):
    printed, said = with_changed_numba(
        "Library.__init_subclass__ = classmethod(lambda cls: setattr(cls, '__init__', None))",
        "x = np.random.default_rng(0).normal(size=300); d = np.convolve(x, [1, 0.5])[:-1]; "
        "print(*tw.LMS(2, step=0.1).adapt(x, d).error)",
        tmp_path,
    )
    assert "not as tapwise expects" in said
    x, weights, errors = np.random.default_rng(0).normal(size=300), np.zeros(2), []
    for row in np.c_[x, np.r_[0, x[:-1]]]:
        errors.append(row @ ([1, 0.5] - weights))
        weights += 0.1 * errors[-1] * row
    np.testing.assert_allclose(printed, errors, atol=1e-12)


def test_fits_that_overlap_leave_blas_s_threads_as_they_found_them():
    def counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def second():
        with one_blas_thread():
            begun.set()
            ended.wait(10)
            seen.append(counts())

    begun, ended, seen = threading.Event(), threading.Event(), []
    with one_blas_thread():  # This loads SciPy's pool.
        pass
    before, thread = counts(), threading.Thread(target=second)
    with one_blas_thread():
        thread.start()
        begun.wait(10)
    ended.set()
    thread.join()
    assert seen[0] <= {1} and counts() == before
