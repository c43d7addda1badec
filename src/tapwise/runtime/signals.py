"""The old home of `tapwise.signals.checks`, until every import has moved."""

from tapwise.signals.checks import *  # noqa: F403
