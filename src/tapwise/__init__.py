"""Learn nonlinear systems from signals, live or from a recording."""

__version__ = "0.1.0"
