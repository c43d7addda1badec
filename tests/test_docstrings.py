"""Every filter's docstring has all its arguments and an example, and every example in the package runs."""

import doctest
import importlib
import pkgutil

import pytest

import tapwise as tw
from tapwise.cli.settings import default_settings, public

NAMES = [module.name for module in pkgutil.walk_packages(tw.__path__, "tapwise.") if "__main__" not in module.name]


@pytest.mark.parametrize("kind", public(tw.Filter).values(), ids=public(tw.Filter))
def test_a_filter_explains_itself(kind):
    assert [name for name in default_settings(kind) if f"  {name}: " not in kind.__doc__] == []
    assert f"tw.{kind.__name__}(" in kind.__doc__.partition(">>>")[2]


def test_the_examples_run():
    results = [doctest.testmod(importlib.import_module(name)) for name in NAMES]
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) > 50
