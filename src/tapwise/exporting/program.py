"""A frozen model as a C source file and its header.

Every stage takes and gives departures from rest. So a state of zeros is rest, biases vanish, and an offset costs
no digits: it is taken from the input once, and added to the output once.
"""

import re
import textwrap
from collections.abc import Iterator

import numpy as np

import tapwise
from tapwise.engine.arrays import Array
from tapwise.engine.warning import warn
from tapwise.exporting.precision import TOLERANCE_DB, rounding_error_db
from tapwise.exporting.probes import with_chain
from tapwise.exporting.self_test import self_test_code
from tapwise.exporting.stages import write_chain
from tapwise.exporting.syntax import WIDTH, Code, Dialect, comment, counted, identifier, indented
from tapwise.model.frozen import FrozenModel
from tapwise.model.stages import Chain, interleaved

# With its folder on the include path, a header of such a name would hide the system's.
SYSTEM_HEADERS = re.compile(
    "assert|complex|errno|features|fenv|float|inttypes|limits|locale|math|setjmp|signal|strings?|time|w?ctype"
    "|wchar|std(arg|bool|def|int|io|lib)"
)


def check_header_name(name: str) -> None:
    if not name.isprintable() or re.search(r"""["'\\?*]""", name):
        raise ValueError(
            f"C cannot include a header called {name!r}: leave out quotes, \\, ?, * and control characters"
        )
    if SYSTEM_HEADERS.fullmatch(name.lower()):
        raise ValueError(f"{name}.h would hide the C library's header of that name: choose another")


def program(model: FrozenModel, name: str, precision: str | None, self_test: bool) -> tuple[str, str]:
    """The texts of `name`.c and `name`.h."""
    code, samples = Code(), Dialect(identifier(name), precision == "double")
    c = samples if precision else _arithmetic(model, samples, code)

    rest = c.rounded(interleaved(model.resting_input)).astype(float).view(model.resting_input.dtype)
    causal = with_chain(model, Chain(model.causal(), rest))
    last = write_chain(code, c, causal, code.new_signals(len(interleaved(rest))))

    test = self_test_code(model, samples) if self_test else ""
    common = {"name": name, "kind": model.kind, "version": tapwise.__version__}
    source = c.filled(
        "source.c",
        **common,
        definitions="\n\n".join([*map(c.filled, dict.fromkeys(code.helpers)), *code.definitions]),
        resting_input=c.array("resting_input", interleaved(rest)),
        resting_output=c.array("resting_output", interleaved(causal.resting_output)),
        signals=", ".join(f"x{number}[{width}]" for number, width in enumerate(code.widths)),
        calls=indented(code.calls, 2),
        last=last,
    )
    header = c.filled(
        "header.h",
        **common,
        facts="\n".join(_facts(model, code)),
        inputs=code.widths[0],
        outputs=code.widths[last],
        rate=float(model.rate or 0),
        delay=max(min(member.first_lag for member in model.members), 0),
        latency=model.lookahead,
        multiplications=code.cost["multiplication"],
        limits=_limits(model.input_range, np.iscomplexobj(rest), samples),
        sample=samples.type,
        members=indented(code.members),
        self_test=f"\n{c.filled('self_test.h')}\n" if self_test else "",
    )
    return "\n\n".join(filter(None, [source, test])) + "\n", header + "\n"


def _arithmetic(model: FrozenModel, single: Dialect, code: Code) -> Dialect:
    """Single precision, unless this model would magnify its rounding errors too much."""
    if (error := rounding_error_db(model, single)) <= TOLERANCE_DB:
        return single
    remark = f"works in double inside, since single precision could leave errors of {min(error, 0):.0f} dB"
    warn(f"this model's C code {remark}: ask for single precision to have floats throughout")
    code.remarks.append(f"It {remark}.")
    return Dialect(single.prefix, True)


def _facts(model: FrozenModel, code: Code) -> Iterator[str]:
    is_complex = np.iscomplexobj(model.resting_input)
    facts = [
        ("Structure", " + ".join(map(comment, model.structure.split(" + ")))),
        ("Input", ", ".join(map(comment, model.inputs))),
        ("Output", ", ".join(map(comment, model.targets))),
        ("Signals", "complex: each channel is two numbers, I before Q" * is_complex),
        ("At rest", "the input is " + ", ".join(f"{level:.7g}" for level in model.resting_input)),
        ("Cost", ", ".join(counted(count, name) for name, count in code.cost.items() if count) + " a sample"),
        *(("Accuracy", remark) for remark in dict.fromkeys(code.remarks)),
    ]
    for name, text in facts:
        yield from textwrap.wrap(text, WIDTH, initial_indent=f" * {name:<11}", subsequent_indent=" *".ljust(14))


def _limits(limits: Array | None, is_complex: bool, samples: Dialect) -> str:
    if limits is None:
        return "/* No trained range is known. A linear model needs none. */"
    low, high = map(samples.listed, limits)
    return samples.filled("limits.h", what="amplitude" if is_complex else "value", low=low, high=high)
