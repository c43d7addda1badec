"""The public filters. Each checks its arguments, allocates parts and calls a driver."""

# Before the modules that need it: imported from deeper in the stack, it can take Python 3.11 half as long again.
import numba  # noqa: F401

# Importing a module is what lets a model file name its classes.
from tapwise.filters import committee, echo, equaliser, frequency_domain, frozen, linear, network, scalar, state_space

__all__ = ["committee", "echo", "equaliser", "frequency_domain", "frozen", "linear", "network", "scalar", "state_space"]
