"""Exported objects, linked into a program and run: on this machine, under qemu or in Node."""

import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
from compiling import STRICT, run

import tapwise as tw

HOST = Path(__file__).with_name("object_host.c")
WASI = """const wasi = new (require("wasi").WASI)({version: "preview1"});
const code = require("fs").readFileSync("host");
WebAssembly.instantiate(code, wasi.getImportObject()).then(m => wasi.start(m.instance));"""


class Toolchain(NamedTuple):
    options: dict
    compiler: list
    launcher: tuple = ()

    @property
    def present(self):
        return all(shutil.which(command[0]) for command in (self.compiler, self.launcher) if command)


def cortex(cpu, unit, **options):
    compiler = [
        "arm-none-eabi-gcc",
        f"-mcpu={cpu}",
        f"-mfpu={unit}",
        "-mfloat-abi=hard",
        "-nostartfiles",
        "-Wl,-z,noexecstack",
        "-std=gnu99",
    ]
    return Toolchain(
        {"target": "thumbv7em-none-eabihf", "cpu": cpu} | options, compiler, ("qemu-arm", "-cpu", "max", "./host")
    )


TOOLCHAINS = {
    "host": Toolchain({}, ["cc", *STRICT]),
    "x86-64": Toolchain(
        {"target": "x86_64-linux-gnu"}, ["x86_64-linux-gnu-gcc"], ("qemu-x86_64", "-cpu", "Nehalem", "./host")
    ),
    "aarch64": Toolchain(
        {"target": "aarch64-linux-gnu"}, ["aarch64-linux-gnu-gcc", "-static"], ("qemu-aarch64", "./host")
    ),
    "wasm32": Toolchain(
        {"target": "wasm32"},
        ["clang", "--target=wasm32-wasi", "-nodefaultlibs", "-lc"],
        ("node", "--no-warnings", "-e", WASI),
    ),
    "cortex-m4": cortex("cortex-m4", "fpv4-sp-d16"),
    "cortex-m4-single": cortex("cortex-m4", "fpv4-sp-d16", precision="single"),
    "cortex-m7": cortex("cortex-m7", "fpv5-d16"),
}


class Call(NamedTuple):
    x: np.ndarray
    d: np.ndarray | None  # or the error, or the training
    results: int  # how many real numbers to read back
    learning: bool = True


class Outcome(NamedTuple):
    statuses: list
    flags: list
    results: list  # real numbers, for each call
    weights: np.ndarray


def numbers(signal, dtype):
    signal = np.ascontiguousarray(signal).ravel()
    return signal.view(signal.real.dtype).astype(dtype)


class Program:
    def __init__(self, model, folder, toolchain="host", **options):
        self.folder, self.tools = folder, TOOLCHAINS[toolchain]
        self.dtype = np.dtype(float if options.get("precision") == "double" else np.float32)
        tw.export(model, folder / "f.o", **self.tools.options, **options)
        run(*self.tools.compiler, "-O2", "-I.", HOST, "f.o", "-lm", "-o", "host", folder=folder)

    def request(self, calls):
        pieces = []
        for x, d, results, learning in calls:
            a, b = numbers(x, self.dtype), numbers([] if d is None else d, self.dtype)
            pieces += [np.array([learning, len(x), a.size, b.size, results], np.int32), a, b]
        return b"".join(piece.tobytes() for piece in pieces)

    def __call__(self, calls):
        """Each run starts from the state that was exported."""
        answer = run(*self.tools.launcher or ["./host"], folder=self.folder, given=self.request(calls))
        statuses, flags, results, at = [], [], [], 0
        for call in calls:
            status, flag = np.frombuffer(answer, np.int32, 2, at)
            results.append(np.frombuffer(answer, self.dtype, call.results, at + 8))
            statuses.append(status)
            flags.append(flag)
            at += 8 + results[-1].nbytes
        return Outcome(statuses, flags, results, np.frombuffer(answer, self.dtype, offset=at))
