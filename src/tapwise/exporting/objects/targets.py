"""The processors that an object can be built for."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import llvmlite.binding as llvm

from tapwise.engine.checks import check_choice
from tapwise.engine.compiler import config
from tapwise.engine.numba_internals import foreign_register_bytes
from tapwise.engine.registers import REGISTER_BYTES


@dataclass(frozen=True)
class Target:
    cpu: str
    register_bytes: int = 16  # a processor without vectors gets loops that are unrolled as far
    features: str = ""
    has_double: bool = True  # arithmetic, in hardware
    triple: str = ""
    foreign: bool = True

    @property
    def is_microcontroller(self) -> bool:
        return self.triple.startswith("thumb")

    @property
    def pointer_bits(self) -> int:
        return 32 if self.triple.startswith(("thumb", "wasm32")) else 64

    def machine(self) -> llvm.TargetMachine:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        relocation = "pic" if self.pointer_bits == 64 else "static"
        return llvm.Target.from_triple(self.triple).create_target_machine(
            self.cpu, self.features, opt=3, reloc=relocation, codemodel="default"
        )

    @contextlib.contextmanager
    def registers(self) -> Iterator[None]:
        """Within this, parts are built and compiled for this processor's registers."""
        token = foreign_register_bytes.set(self.register_bytes if self.foreign else 0)
        try:
            yield
        finally:
            foreign_register_bytes.reset(token)


# The triples of each family, and its processors. The first runs on all that are in common use.
FAMILIES = {
    r"x86_64-.+": [Target("x86-64-v2"), Target("x86-64-v3", 32), Target("x86-64-v4", 64)],
    r"(aarch64|arm64)-.+": [Target("generic")],
    r"wasm32(-.+)?": [Target("mvp", features="+simd128,+bulk-memory,+sign-ext,+nontrapping-fptoint")],
    r"thumbv7em-.+-eabihf": [Target("cortex-m4", has_double=False), Target("cortex-m7")],
    r"thumbv8m\.main-.+-eabihf": [Target("cortex-m33", has_double=False)],
}


def target_of(triple: str | None, cpu: str | None) -> Target:
    """Without either it is this very machine."""
    if triple is None and cpu is None:
        features = config.CPU_FEATURES
        features = llvm.get_host_cpu_features().flatten() if features is None else features
        name = config.CPU_NAME or llvm.get_host_cpu_name()
        return Target(name, REGISTER_BYTES, features, triple=llvm.get_process_triple(), foreign=False)
    triple = llvm.get_process_triple() if triple is None else triple
    for pattern, processors in FAMILIES.items():
        if isinstance(triple, str) and re.fullmatch(r"[\w.-]+", triple, re.ASCII) and re.fullmatch(pattern, triple):
            by_name = {processor.cpu: processor for processor in processors}
            check_choice(f"for {triple}, cpu", cpu, (None, *by_name))
            # LLVM takes the second word for the vendor, which the usual short spellings leave out.
            whole = re.sub(r"^([^-]+)-(linux|none|wasi)", r"\1-unknown-\2", triple)
            return replace(by_name[cpu] if cpu else processors[0], triple=whole)
    raise ValueError(
        "target must be an LLVM triple for x86-64, aarch64, wasm32 or a Cortex-M with a floating-point unit, such as "
        f"x86_64-linux-gnu, aarch64-linux-android, wasm32 or thumbv7em-none-eabihf, not {triple!r}"
    )
