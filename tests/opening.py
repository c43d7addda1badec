"""One signal of a file, as the commands open it."""

from tapwise.io.formats import open_source
from tapwise.io.signals import choose_signal


def open_signal(path, names=None, channels=None):
    return choose_signal(open_source(path), names, "--input", channels)
