import runpy
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def test_the_page_of_supported_functions_is_current():
    expected = runpy.run_path(str(DOCS / "make_functions.py"))["page"]()
    found = (DOCS / "functions.md").read_text(encoding="utf-8")
    assert found == expected, "Run `python docs/make_functions.py`."
