import importlib
import pkgutil
import runpy
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


def test_the_page_of_supported_functions_is_current():
    expected = runpy.run_path(str(DOCS / "make_functions.py"))["page"]()
    found = (DOCS / "functions.md").read_text(encoding="utf-8")
    assert found == expected, "Run `python docs/make_functions.py`."


def test_the_page_lists_all_that_hips_autograd_has_a_rule_for():
    rules = pytest.importorskip("autograd.core").primitive_vjps
    distributions = [
        "beta",
        "chi2",
        "dirichlet",
        "gamma",
        "multivariate_normal",
        "norm",
        "poisson",
        "t",
    ]
    modules = ["numpy", "numpy.linalg", "numpy.fft"]
    modules += [f"scipy.{name}" for name in ("integrate", "linalg", "signal", "special")]
    theirs = set()
    for module in modules + [f"scipy.stats.{name}" for name in distributions]:
        original = pkgutil.resolve_name(module)
        for name, function in vars(importlib.import_module(f"autograd.{module}")).items():
            # The others are helpers of its rules.
            if callable(function) and function in rules and hasattr(original, name):
                theirs.add(f"{module}.{name}")
    assert len(theirs) > 150
    assert theirs - runpy.run_path(str(DOCS / "make_functions.py"))["names"]() == set()
