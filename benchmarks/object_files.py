"""Exported objects: python benchmarks/object_files.py [speed] [node] [cortex] [agreement [TOOLCHAIN ...]]

speed needs gcc. node needs Node and lld. cortex needs gcc-arm-none-eabi and qemu-user. agreement runs every kind of
filter beside Python on each toolchain of tests/objects.py that is installed, and takes some minutes.
"""

import ctypes
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import peers
from scipy.io import wavfile
from scipy.signal import lfilter

import tapwise as tw

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from compiling import run
from object_scenes import SCENES, call, mismatch_db
from objects import HOST, TOOLCHAINS, Call, Program

ROOT, TAPS = Path(__file__).parents[1], 256

# textbook.c's NLMS behind the functions of an exported object. It is right for one call, which is all that is counted.
TEXTBOOK = """
#include "f.h"
void lms_float32(const float *, const float *, float *, float *, long, long, double, long);
static float w[F_WEIGHTS], line[1 << 12];
size_t f_state_size(void) { return sizeof(f_state); }
void f_init(f_state *s) {}
int f_set_learning(f_state *s, int on) { return 0; }
int f_read_weights(f_state *s, float *weights) { return 0; }
int f_filter(f_state *s, const float *x, float *y, size_t n) { return 0; }
int f_adapt(f_state *s, const float *x, const float *d, float *e, size_t n) {
    __builtin_memcpy(line + F_WEIGHTS - 1, x, 4 * n);
    lms_float32(line, d, e, w, n, F_WEIGHTS, 0.5, 1);
    return 0;
}
"""


def record(samples):
    rng = np.random.default_rng(0)
    x = rng.normal(size=samples)
    return x.astype(np.float32), (lfilter(rng.normal(size=8) / 3, 1, x) + 1e-3 * rng.normal(size=samples)).astype(
        np.float32
    )


def state_size(header):
    return re.search(r"[\d,]+ bytes of state", header.read_text())[0]


def speed(folder, samples=1_000_000):
    tw.export(tw.NLMS(TAPS), folder / "f.o")
    run("gcc", "-shared", "f.o", "-o", "f.so", "-lm", folder=folder)
    library, (x, d) = ctypes.CDLL(folder / "f.so"), record(samples)
    memory, error = np.zeros(library.f_state_size() + 64, np.uint8), np.empty_like(d)
    state = ctypes.c_void_p(memory.ctypes.data + -memory.ctypes.data % 64)
    pointers = [ctypes.c_void_p(signal.ctypes.data) for signal in (x, d, error)]

    def ours():
        library.f_init(state)
        library.f_adapt(state, *pointers, ctypes.c_size_t(samples))

    jobs, times = (ours, peers.c_lms(x, d, TAPS, 0.5)), np.empty((9, 2))
    for attempt, k in np.ndindex(times.shape):
        start = time.process_time()
        jobs[k]()
        times[attempt, k] = time.process_time() - start
    assert mismatch_db(error[-1000:], jobs[1]()[-1000:]) < -40
    our_time, their_time = times.min(0) / samples * 1e9
    print(f"NLMS({TAPS}): {our_time:.1f} ns a sample, textbook C {their_time:.1f}, ratio {their_time / our_time:.2f}")


def instructions(program, calls):
    launcher = program.tools.launcher
    trace = "-singlestep" if b"-singlestep" in run(launcher[0], "-h", folder=program.folder) else "-one-insn-per-tb"
    command = launcher[0], trace, "-d", "exec,nochain", "-D", "trace", *launcher[1:]
    run(*command, folder=program.folder, given=program.request(calls))
    with (program.folder / "trace").open("rb") as lines:
        return sum(1 for _ in lines)


def cortex(folder):
    """Two runs of different lengths, so that start-up cancels."""
    x, d = record(768)

    def per_sample(block):
        calls = [Call(x[k : k + block], d[k : k + block], 0) for k in range(0, len(x), block)]
        return (instructions(program, calls) - instructions(program, calls[: len(calls) // 3])) / (len(x) * 2 // 3)

    program = Program(tw.NLMS(TAPS), folder, "cortex-m4")
    print(run("arm-none-eabi-size", "f.o", folder=folder).decode(), state_size(folder / "f.h"))
    for block in 64, 1:
        print(f"NLMS({TAPS}) on a Cortex-M4F, in blocks of {block}: {per_sample(block):,.0f} instructions a sample")
    (folder / "textbook_host.c").write_text(TEXTBOOK)
    for flags in ["-O2"], ["-O3", "-ffast-math", "-funroll-loops"]:
        sources = HOST, "textbook_host.c", ROOT / "benchmarks" / "textbook.c"
        pruning = "-ffunction-sections", "-Wl,--gc-sections", "-w"
        run(*program.tools.compiler, *flags, *pruning, "-I.", *sources, "-lm", "-o", "host", folder=folder)
        print(f"textbook C with {' '.join(flags)}, in blocks of 64: {per_sample(64):,.0f}")


def node(folder, rate=16_000):
    f = tw.EchoCanceller(rate, suppress=True)
    tw.export(f, folder / "aec.o", target="wasm32")
    run("wasm-ld", "--no-entry", "--export-all", "--allow-undefined", "aec.o", "-o", "aec.wasm", folder=folder)
    x, d = (np.round(np.tile(signal, 8) * 8000).astype(np.int16) for signal in call(rate))
    wavfile.write(folder / "x.wav", rate, x)
    wavfile.write(folder / "d.wav", rate, d)
    for _ in range(3):
        print(
            run("node", ROOT / "examples" / "clean_wav.mjs", "x.wav", "d.wav", "e.wav", folder=folder).decode(), end=""
        )
    python = f.adapt(x / 32768, d / 32768).error[f.latency :] * 32768
    # The record repeats, so rounding settles some ties. Python differs from itself as much under noise of 1e-15.
    steps = abs(wavfile.read(folder / "e.wav")[1][: len(python)] - python).max()
    size = (folder / "aec.wasm").stat().st_size
    print(f"aec.wasm has {size:,} bytes, and differs from Python by {steps:.2f} of a 16-bit step")
    print(state_size(folder / "aec.h"))


def agreement(folder):
    chosen = [name for name in TOOLCHAINS if name in sys.argv] or [
        n for n, tools in TOOLCHAINS.items() if tools.present
    ]
    print(f"Mismatch of the results, in dB\n\n| Filter | {' | '.join(chosen)} |\n|---|{'--:|' * len(chosen)}")
    for name, scene in SCENES.items():
        cells = (f"{mismatch_db(*scene(folder, toolchain)[0]):.0f}" for toolchain in chosen)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    sections = speed, node, cortex, agreement
    for section in [each for each in sections if each.__name__ in sys.argv] or sections:
        with tempfile.TemporaryDirectory() as place:
            section(Path(place))
