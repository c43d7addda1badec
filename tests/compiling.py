"""Exported C, built strictly and run as a program of its own."""

import shutil
import subprocess

import numpy as np
import pytest

import tapwise as tw

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
COMPILERS = [name for name in ("gcc", "clang") if shutil.which(name)] or [name for name in ["cc"] if shutil.which(name)]
needs_compiler = pytest.mark.skipif(not COMPILERS, reason="there is no C compiler")

# Blocks of 0, 1, 2, ... 96 frames and round again, after a false start that `amp_init` must undo.
HOST = """
#include <stdio.h>
#include "amp.h"

int main(void)
{
    static amp_state state;
    static amp_sample x[97 * AMP_INPUTS] = {1}, y[97 * AMP_OUTPUTS];
    amp_init(&state);
    amp_process(&state, x, y, 7);
    amp_init(&state);
    for (size_t size = 0; !feof(stdin); size = (size + 1) % 97) {
        const size_t frames = fread(x, sizeof *x * AMP_INPUTS, size, stdin);
        amp_process(&state, x, y, frames);
        fwrite(y, sizeof *y * AMP_OUTPUTS, frames, stdout);
    }
    return 0;
}
"""


def run(*command, folder, given=b""):
    done = subprocess.run(command, cwd=folder, input=given, capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (0, b""), (done.stdout[:500] + done.stderr).decode(errors="replace")
    return done.stdout


def built(model, folder, precision=None, compiler=None, flags=("-O2",), **options):
    """A function from an input to the exported program's output, as (samples, channels)."""
    tw.export(model, folder / "amp.c", precision=precision, **options)
    (folder / "host.c").write_text(HOST)
    run(compiler or COMPILERS[0], *STRICT, *flags, "host.c", "amp.c", "-lm", "-o", "host", folder=folder)

    def respond(x):
        kind = ("Dd" if precision == "double" else "Ff")[np.isrealobj(x)]
        return np.frombuffer(run("./host", folder=folder, given=x.astype(kind).tobytes()), kind).reshape(len(x), -1)

    return respond


def mismatch_db(y, truth):
    """Of the worst channel, against its swing: an offset flatters nothing."""
    truth = truth.reshape(y.shape)
    return 10 * np.log10(np.max(np.mean(abs(y - truth) ** 2, axis=0) / truth.var(0)) + 1e-300)
