"""Learn nonlinear systems from signals, live or from a recording."""

from . import theory as theory

__version__ = "0.1.0"
