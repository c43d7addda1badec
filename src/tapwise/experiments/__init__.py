"""Plants, ensembles of trials, and the two papers' experiments. See docs/ensembles.md."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
