"""Exported C for models of the measured records: its agreement with `filter`, its size on a Cortex-M4, its speed here.

    python benchmarks/export.py [FOLDER]

Fitting takes about a minute, so the models are kept in FOLDER if one is given. It needs gcc, and for the sizes
arm-none-eabi-gcc with newlib.
"""

import re
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from dynamic import experiment
from records import amplifier, circuit, nmse_db

import tapwise as tw

STRICT = "-std=c99 -pedantic -Wall -Wextra -Werror -O2"
CORTEX_M4 = "arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 --specs=nano.specs"

# Writes the response to its input, in blocks of 64, and then the least CPU time a sample of many passes.
HOST = r"""
#include <stdio.h>
#include <time.h>
#include "model.h"

enum { MOST = 1 << 20, BLOCK = 64 };
static model_sample x[MOST * MODEL_INPUTS], y[MOST * MODEL_OUTPUTS];
static model_state state;

int main(void)
{
    const size_t frames = fread(x, sizeof *x * MODEL_INPUTS, MOST, stdin);
    double least = 1e9;
    for (int pass = 0; pass < 30; pass++) {
        const clock_t start = clock();
        model_init(&state);
        for (size_t n = 0; n < frames; n += BLOCK)
            model_process(&state, x + n * MODEL_INPUTS, y + n * MODEL_OUTPUTS, frames - n < BLOCK ? frames - n : BLOCK);
        const double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
        least = seconds < least ? seconds : least;
    }
    fwrite(y, sizeof *y * MODEL_OUTPUTS, frames, stdout);
    fprintf(stderr, "%g", 1e9 * least / frames);
    return 0;
}
"""
# Linked with no start-up code, so that the sizes are the model's and those of the library routines that it calls.
FIRMWARE = """
#include "model.h"
static model_state state;
void start(const model_sample *x, model_sample *y) { model_init(&state); model_process(&state, x, y, 64); }
"""


def identified(case, samples):
    return lambda: tw.identify(case.x[:samples], case.d[:samples], effort=0.3).model, case.test_x


def state_space(name, order, curves, samples, test=0):
    data = experiment(name)
    parts = [(x[:samples], d[:samples]) for x, d in data.records]
    return lambda: tw.StateSpace(order, curves).fit(records=parts), data.tests[test][0]


def shell(line, folder, given=None):
    return subprocess.run(line.split(), cwd=folder, input=given, capture_output=True, check=True)


def on_this_machine(f, x, precision, folder):
    """The worse NMSE against `filter`, of x and of 1.5 x, and the nanoseconds a sample."""
    tw.export(f, folder / "model.c", precision=precision)
    shell(f"gcc {STRICT} host.c model.c -lm -o host", folder)
    kind, errors, times = ("Dd" if precision == "double" else "Ff")[np.isrealobj(x)], [], []
    for signal in (x, 1.5 * x):
        done = shell("./host", folder, signal.astype(kind).tobytes())
        f.restart()
        errors.append(nmse_db(f.filter(signal).ravel(), np.frombuffer(done.stdout, kind)))
        times.append(float(done.stderr))
    return max(errors), times[0]


def on_a_cortex_m4(folder):
    """Bytes of flash and of RAM, without the stack."""
    shell(f"{CORTEX_M4} {STRICT} -nostartfiles -Wl,--gc-sections,-e,start firmware.c model.c -lm -o firmware", folder)
    text, data, zeroed = map(int, re.findall(rb"\d+", shell("arm-none-eabi-size firmware", folder).stdout)[:3])
    return text + data, data + zeroed


def main(folder):
    warnings.filterwarnings("ignore", "this model's C code")  # the table says so
    (folder / "host.c").write_text(HOST)
    (folder / "firmware.c").write_text(FIRMWARE)
    cases = {
        "circuit": identified(circuit(), 30_000),
        "amplifier": identified(amplifier("APA_200MHz"), 20_000),
        "silverbox": state_space("silverbox", 4, 2, 20_000, test=1),
        "pedal": state_space("bd2", 4, 3, 12_000),
    }
    print("| Model | Samples, arithmetic | Error, dB | ns a sample | Flash, bytes | RAM, bytes |\n" + "|---" * 6 + "|")
    for name, (fit, x) in cases.items():
        if not (saved := folder / f"{name}.json").exists():
            fit().save(saved)
        f, seen = tw.load(saved), set()
        for precision in (None, "single", "double"):
            error, nanoseconds = on_this_machine(f, x, precision, folder)
            texts = "".join((folder / f"model.{suffix}").read_text() for suffix in "hc")
            if (types := ", ".join(re.findall(r"typedef (float|double)", texts))) not in seen:
                flash, ram = on_a_cortex_m4(folder)
                label = f"{name}: {f.freeze().structure}"
                print(f"| {label} | {types} | {error:.0f} | {nanoseconds:.0f} | {flash:,} | {ram:,} |")
            seen.add(types)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
