"""Write the tables of docs/from-pytorch-and-numpy.md from the one that the errors quote."""

import re
from pathlib import Path

from autograd_nn.core.spellings import SPELLINGS

PAGE = Path(__file__).with_name("from-pytorch-and-numpy.md")
START, END = "<!-- Written by docs/make_spellings.py. -->", "<!-- End of what it writes. -->"


def table(title, rows):
    alike = {}
    for theirs, ours in rows:
        alike.setdefault(ours, []).append(f"`{theirs}`")
    lines = [f"| {', '.join(theirs)} | `{ours}` |" for ours, theirs in alike.items()]
    return "\n".join([f"### {title}", "", "| PyTorch | here |", "| --- | --- |", *lines])


def page():
    tables = "\n\n".join([START, *[table(*section) for section in SPELLINGS.items()], END])
    return re.sub(f"{START}.*{END}", lambda _: tables, PAGE.read_text("utf-8"), flags=re.DOTALL)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
