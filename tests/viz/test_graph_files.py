import io
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn.viz import draw

NAMES = [
    'say "hi"',
    "{a|b}",
    "back\\slash \\N \\",
    "<script>x()</script>",
    "&amp; $x",
    "りんごの値段",
]


@pytest.fixture
def drawing():
    return draw(sum(ag.Tensor(1.0, requires_grad=True, name=name) for name in NAMES))


@pytest.fixture(params=["pygraphviz", "dot"])
def graphviz(request, monkeypatch):
    """Only one of the two ways to run Graphviz is left."""
    if request.param == "pygraphviz":
        pytest.importorskip("pygraphviz")
        monkeypatch.setenv("PATH", "")
    elif shutil.which("dot"):
        monkeypatch.setitem(sys.modules, "pygraphviz", None)
    else:
        pytest.skip("needs a system Graphviz")


def texts_of(path):
    return [text.text for text in ElementTree.parse(path).findall(".//{*}text")]


def test_names_stay_text_in_svg(drawing, graphviz, tmp_path):
    path = drawing.save(tmp_path / "a new folder" / "my graph.svg")
    assert set(NAMES) <= set(texts_of(path))
    assert not ElementTree.parse(path).findall(".//{*}script")


PDFTOTEXT = shutil.which("pdftotext")


@pytest.mark.skipif(not PDFTOTEXT, reason="needs poppler")
def test_names_stay_text_in_pdf(drawing, graphviz, tmp_path):
    path = drawing.save(str(tmp_path / "my graph.PDF"))
    text = subprocess.check_output([PDFTOTEXT, path, "-"], encoding="utf-8")
    # Whether the last name has glyphs depends on the machine's fonts.
    assert [name for name in NAMES[:-1] if name not in text] == []


def test_png_is_a_picture_at_twice_the_size_in_points(drawing, graphviz, tmp_path):
    image = pytest.importorskip("matplotlib.image")
    pixels = image.imread(io.BytesIO(drawing.save(tmp_path / "my graph.png").read_bytes()))
    points = ElementTree.fromstring(drawing._repr_svg_()).get("width").removesuffix("pt")
    assert pixels.shape[1] == pytest.approx(2 * float(points), rel=0.05)
    assert 0.001 < np.mean(pixels[..., :3].max(-1) < 0.5) < 0.2


@pytest.mark.parametrize(
    ("name", "shown"),
    [("a\nb\0\ud800", "a\\nb\\x00\\ud800"), ("n" * 100_000, "n" * 119 + "…"), (7, "7"), (" ", "1")],
    ids=["control characters", "long", "number", "blank"],
)
def test_odd_names_are_made_printable(name, shown, graphviz, tmp_path):
    drawing = draw(ag.Tensor(1.0, requires_grad=True, name=name) * 2)
    assert shown in texts_of(drawing.save(tmp_path / "graph.svg"))


def test_without_graphviz_dot_is_saved_and_the_rest_say_what_to_install(
    drawing, monkeypatch, tmp_path
):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    monkeypatch.setenv("PATH", "")
    assert drawing.save(tmp_path / "graph.dot").read_text("utf-8") == drawing.dot
    earlier = tmp_path / "graph.svg"
    earlier.write_text("earlier")
    with pytest.raises(ImportError, match="pip install pygraphviz"):
        drawing.save(earlier)
    assert earlier.read_text() == "earlier"


def test_an_unknown_format_is_refused(drawing, tmp_path):
    with pytest.raises(ValueError, match=r"graph\.jpg.*\.svg"):
        drawing.save(tmp_path / "graph.jpg")
