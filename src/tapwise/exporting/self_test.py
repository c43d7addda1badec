"""Test vectors, and the C that checks a build against them."""

import numpy as np

from tapwise.exporting.probes import peaks, probe, response
from tapwise.exporting.syntax import Dialect
from tapwise.model.frozen import FrozenModel
from tapwise.model.stages import interleaved

FRAMES = 127  # a prime, so that the input's period is unlikely to hide a wrong delay
TOLERANCES = {"float": 1e-4, "double": 1e-10}  # of each output's greatest departure from rest


def self_test_code(model: FrozenModel, samples: Dialect) -> str:
    """The input repeats until it has passed the delay and every tap, so the vectors are short for any model."""
    rest = model.resting_input
    x = samples.rounded(interleaved(probe(model, FRAMES))).astype(float)
    memory = FRAMES + model.memory + max(member.first_lag for member in model.members) - model.first_lag
    y = interleaved(response(model, x[np.arange(memory + FRAMES) % FRAMES].view(rest.dtype))[memory:])
    swing = abs(y - interleaved(model.resting_output)).max(0)
    # Rounding goes by an output's full size, which an offset or a slow pole puts far above its swing in this test.
    floor = 8 * samples.limits.eps * peaks(model).repeat(1 + np.iscomplexobj(rest))
    element = f"{samples.prefix}_sample"
    vectors = {"stimulus": x.ravel(), "expected": y.ravel(), "tolerance": TOLERANCES[samples.type] * swing + floor}
    return samples.filled(
        "self_test.c",
        vectors="\n".join(samples.array(name, values, element) for name, values in vectors.items()),
        frames=FRAMES,
        unchecked=memory + max(model.first_lag, 0),
    )
