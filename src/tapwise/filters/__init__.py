"""The public filters. Each checks its arguments, allocates parts and calls a driver."""

# Importing a module is what lets a model file name its classes.
from tapwise.filters import echo, frequency_domain, linear, network, scalar

__all__ = ["echo", "frequency_domain", "linear", "network", "scalar"]
