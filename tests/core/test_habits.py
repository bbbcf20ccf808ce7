"""What a PyTorch user types works, or says what to write, and that gives PyTorch's result."""

import inspect
import json
import re
import runpy
import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import autograd_nn as ag
from autograd_nn import nn
from autograd_nn.core.spellings import SPELLINGS
from autograd_nn.nn import functional as F

ROWS = [row for rows in SPELLINGS.values() for row in rows]
rng = np.random.default_rng(0)
X, Y = rng.uniform(0.1, 0.9, (2, 2, 3, 4))
VALUES = {"x": X, "y": Y, "mask": X > Y, "index": Y.argsort(1)[:, :2], "rows": np.array([1, 1])}
METHODS = """
    exp exp2 expm1 log log2 log10 log1p sqrt rsqrt square pow reciprocal abs neg sign floor ceil
    trunc sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh isnan isinf isfinite sigmoid
    erf relu
"""


def run(code, library=ag):
    """The code's value; or if it has none, `z` or else `x` as the code leaves it."""
    space = {"np": np, "ag": ag, "nn": nn, "F": F, "torch": library}
    space |= {key: (ag.Tensor if library is ag else library.tensor)(x) for key, x in VALUES.items()}
    space["model"] = library.nn.Linear(2, 2)
    library.nn.init.ones_(space["model"].weight)
    if re.search(" [-+*/]*= ", code):
        exec(code, space)
        result = None
    else:
        result = eval(code, space)
    result = space.get("z", space["x"]) if result is None else result
    parts = result if isinstance(result, tuple | list) else [getattr(result, "weight", result)]
    return [np.asarray(x.detach() if hasattr(x, "detach") else x) for x in parts]


@pytest.mark.parametrize(("theirs", "ours"), ROWS)
def test_a_suggested_spelling_gives_pytorchs_result(theirs, ours, torch):
    is_drawn = theirs.startswith(("x.normal_", "x.uniform_", "x[0].multinomial", "x.bernoulli"))
    for a, b in zip(run(ours), run(theirs.replace("cuda", "cpu"), torch), strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        if not is_drawn:
            assert_allclose(a, b, 1e-12)
    if is_drawn:
        torch.manual_seed(0)
        a, b = zip(*[(run(ours), run(theirs, torch)) for _ in range(60)], strict=True)
        assert stats.ks_2samp(np.ravel(a), np.ravel(b)).pvalue > 1e-3


@pytest.mark.parametrize(("theirs", "ours"), ROWS)
def test_pytorchs_spelling_is_an_error_that_gives_ours(theirs, ours):
    is_numpys = "descending" in theirs and "descending" in inspect.signature(np.argsort).parameters
    if is_numpys or theirs in ("x.var(1)", "x.std(1)", "x.nonzero()"):  # as right in NumPy
        code = theirs.replace("x.", "X.")
        assert_allclose(np.squeeze(run(theirs)), eval(code))
        return
    # These errors quote the call's own numbers, or come only if the result is used.
    code, words = {
        "x.repeat(2, 1, 1)": (theirs, "np.tile(x, "),
        "x.sort()": ("values, indices = x.sort()", ours),
    }.get(theirs, (theirs.replace("torch.float", "np.float"), ours))
    with pytest.raises((AttributeError, TypeError, ag.ShapeError)) as error:
        run(code)
    assert words in str(error.value)


def test_the_manual_has_the_table():
    script = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "make_spellings.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run docs/make_spellings.py"
    assert "`x.swapaxes(0, 1)`" in script["page"]()


@pytest.mark.parametrize("name", METHODS.split())
def test_an_elementwise_method_has_pytorchs_values_and_gradients(name, torch):
    values, args = [-1.7, -0.5, 0.0, 0.3, 2.5], (3,) * (name == "pow")
    x, twin = ag.Tensor(values, True), torch.tensor(values, dtype=float, requires_grad=True)
    with np.errstate(all="ignore"):
        ours, theirs = getattr(x, name)(*args), getattr(twin, name)(*args)
        assert_allclose(ours.numpy(), theirs.detach().numpy(), 1e-12, strict=True)
        if theirs.requires_grad:
            ours[theirs.isfinite().numpy()].sum().backward()
            theirs.sum().backward()
            used = theirs.isfinite().numpy()
            assert_allclose(x.grad.numpy()[used], twin.grad.numpy()[used], 1e-12)


def test_what_is_missing_is_not_found():
    for owner in (ag.Tensor(X), ag.Tensor, nn.Parameter(X), nn.ReLU(), nn.Sequential(), ag):
        assert not any(hasattr(owner, name) for name in ("view", "to", "cuda", "values", "cat"))
    for owner in (ag.Tensor(X), nn.Linear(1, 1)):
        assert all(hasattr(owner, name) for name in dir(owner) if name[0] != "_")
    model = nn.Sequential({"to": nn.ReLU()})
    model.half = nn.Tanh()
    assert (type(model.to), type(model.half)) == (nn.ReLU, nn.Tanh)
    with pytest.raises(AttributeError, match="astype"):
        model.to.double()
    with pytest.raises(AttributeError, match=r"np\.exp"):
        ag.exp(X)


def test_size_is_a_plain_int():
    x = ag.Tensor(X, dtype=np.float32)
    for _ in range(100):  # Python rewrites code that has run often.
        size, bits = x.size, x.size.bit_length()
        with pytest.raises(TypeError, match=r"x.shape\[0\]"):
            x.size(0)
    assert (type(size), bits, json.dumps(x.size), (x / x.size).dtype) == (int, 5, "24", np.float32)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("x[0].transpose(0, 1)", "changes nothing. To exchange two, write `x.swapaxes(0, 1)`"),
        ("x[0].transpose(-2, -1)", "x.swapaxes(-2, -1)"),
        ("x.transpose(dim0=0, dim1=1)", "x.swapaxes"),
        ("x[0].repeat(2, 3)", "np.tile"),
        ("x.mean(dim=0)", "axis= for dim="),
        ("x.argmax(1, keepdim=True)", "keepdims="),
        ("x.squeeze(dim=0)", "axis="),
        ("x.sum(1, True)", "True by position"),
        ("x.mean(1, False)", "False by position"),
        ("x.max(1, True)", "True by position"),
        ("x.std(False)", "False by position"),
        ("x.var(1, False)", "ddof=1"),
        ("x.argsort(1, True)", "[..., ::-1]"),
        ("x.sort(descending=True)", "np.argsort"),
        ("x.sort()[0]", "np.sort(x)"),
        ("_, predicted = x[0].max(1)", "x.argmax(axis=1)"),
        ("ag.Tensor(3, 4)", "np.zeros((3, 4)"),
        ("ag.Tensor(3, 1, 2)", "not a shape"),
        ("nn.Parameter(3, 4)", "not a shape"),
        ("ag.Tensor(1.0, 2.0)", "one list"),
        ("ag.Tensor([1, 2], np.float32)", "dtype="),
    ],
)
def test_a_call_that_only_pytorch_could_mean_is_refused(code, words):
    with pytest.raises((TypeError, ag.ShapeError)) as error:
        run(code)
    assert words in str(error.value)


@pytest.mark.parametrize(
    ("code", "warning"),
    [
        ("x[0].repeat(2, 1)", "np.tile"),
        ("x[0, 0].repeat(2)", "np.tile"),
        ("x[0, 0, :2].repeat((2, 1))", "np.tile"),
        ("x[0].max(1)[0]", "argmax"),
        ("x[0].min(1)[1]", "argmin"),
        ("z, _ = x.max(1)", "argmax"),
        ("x[0].transpose(*range(2))", "swapaxes"),
        ("x[0].transpose((0, 1))", None),
        ("x[0].transpose(1, 0)", None),
        ("x.transpose(0, 1, 2)", None),
        ("x[0].repeat(2, axis=1)", None),
        ("x[0].repeat(2, 0)", None),
        ("x[0].repeat(2, -1)", None),
        ("x.repeat(2, 1)", None),
        ("x[0].repeat(2)", None),
        ("x[0, 0].repeat([1, 2, 1, 3])", None),
        ("x.sum().repeat(3)", None),
        ("np.repeat(x[0], 2, 1)", None),
        ("x.max(1)", None),
        ("x.max(1)[:, 0]", None),
        ("x.max(axis=1)[0]", None),
        ("x.flatten('F')", None),
        ("x.sort(1)", None),
    ],
)
def test_numpys_calls_keep_their_results_and_warn_only_if_pytorch_has_them_too(code, warning):
    found, expected = {"x": ag.Tensor(X), "np": np}, {"x": X.copy(), "np": np}
    code = code if code.startswith("z") else f"z = {code}"
    exec(code, expected)
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always")
        exec(code, found)
    assert [warning in str(x.message) for x in given] == [True] * bool(warning)
    for name in "xz":
        assert_array_equal(found[name], expected[name])
