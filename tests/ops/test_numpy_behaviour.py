"""Tensors under NumPy's functions: views and copies, odd inputs, and what is refused."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_nn as ag
from autograd_nn.core.dispatch import NUMPY

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def computed(array):
    return ag.Tensor(array, requires_grad=True) * 1


def cases(text):
    """One test for each expression in `x`, of those that semicolons or lines set apart."""
    expressions = [part.strip() for part in text.replace("\n", ";").split(";") if part.strip()]
    return pytest.mark.parametrize("expression", expressions)


def run(expression, x):
    return eval(expression, {"np": np, "x": x})


@cases("""
    np.flip(x); np.rot90(x); np.rot90(x, 0); np.moveaxis(x, 0, 1); np.squeeze(x[None]); np.real(x)
    np.ravel(x); np.ravel(x.T); np.ravel(x[0, ::2]); x.flatten(); np.atleast_3d(x); np.diff(x, 0)
    np.split(x, 3)[1]; np.array_split(x, 2, 1)[1]; np.reshape(x.T, -1, order="F"); np.copy(x)
    np.einsum("ij->ji", x); np.einsum("ij,->ij", x, 1); np.broadcast_arrays(x, 1)[0]; +x
    np.copy(np.broadcast_to(x, (2, 3, 3))); np.tile(x, 1); np.repeat(x, 1, 0); np.roll(x, 0)
    np.pad(x, 0); np.pad(x, 0, "edge"); np.take(x, 0, 0); np.clip(x, None, 99); np.sum(x, ())
    np.concatenate([x]); np.stack([x]); np.block([[x]]); np.block(x); np.resize(x, (3, 3))
    np.delete(x, [], 0); np.round(x); np.nan_to_num(x); np.full_like(x, x); np.diag(x[0])
    np.meshgrid(x[0])[0]; np.meshgrid(x[0], copy=False)[0]; np.median(x[None], 0); np.triu(x, -5)
    np.add.reduce(x[None]); np.hypot.accumulate(x[None]); np.trim_zeros(x[0]); np.conjugate(x)
""")
def test_an_edit_of_the_result_reaches_the_input_just_as_in_numpy(expression):
    array = np.arange(9.0).reshape(3, 3)
    tensor = computed(array)
    results = run(expression, tensor), run(expression, array)
    for result in results:
        result[(0,) * result.ndim] = -7
    assert_array_equal(results[0].numpy(), results[1])
    assert_array_equal(tensor.numpy(), array)


@cases("np.diagonal(x); np.diag(x); np.einsum('ii->i', x); np.broadcast_to(x[0], (2, 2))")
def test_a_read_only_view_follows_its_base_and_refuses_edits(expression):
    x = computed(np.zeros((2, 2)))
    view = run(expression, x)
    x[0, 0] = 5
    assert view.numpy().flat[0] == 5
    with pytest.raises(ValueError, match="read-only"):
        view[0] = 1


@cases("""
    np.einsum("ij,ij", x, x); np.tensordot(x, x); np.vecdot(x[0], x[1]); np.median(x); np.trace(x)
    np.subtract.reduce(x[0]); np.logaddexp.reduce(x[0]); np.std(x); np.take(x, 1)
""")
def test_a_result_with_no_axes_acts_as_a_number(expression):
    first = second = run(expression, computed(np.eye(2)))
    second += np.ones(3)
    assert_allclose(first.item(), run(expression, np.eye(2)))


@pytest.mark.parametrize(
    "array",
    [
        np.zeros((0, 3)),
        np.zeros((3, 0), np.float32),
        np.array([[1, np.nan, 2], [np.inf, np.inf, -1], [np.nan] * 3]),
        np.array([[1, 5, 2], [7, 0, 9]], np.float16),
        np.array([[1, 200, 2], [7, 0, 200]], np.uint8),
        np.array([[True, False, True], [True, True, False]]),
    ],
    ids=["no rows", "no columns", "not finite", "float16", "uint8", "bool"],
)
@cases("""
    np.mean(x, 1); np.var(x, 0); np.std(x, 1); np.prod(x, 1); np.cumsum(x); np.cumprod(x, 1)
    np.median(x, 1); np.nanmedian(x, 1); np.nanmean(x, 1); np.nanstd(x, 0); np.nansum(x, 0)
    np.nancumsum(x, 1); np.sort(x); np.tril(x); np.trace(x); np.diff(x); np.pad(x, 1)
    np.tile(x, 2); np.repeat(x, 2, 1); np.dot(x, x.T); np.einsum("ij,kj->i", x, x); np.kron(x, x)
    np.clip(x, 1, 3); np.diagflat(x); np.append(x, 1); np.max(x, 1, initial=1); np.nan_to_num(x)
""")
def test_odd_inputs_give_what_numpy_gives(expression, array):
    tensor = ag.Tensor(array, requires_grad=array.dtype.kind == "f")
    result = run(expression, tensor)
    assert_allclose(result.numpy(), run(expression, array), 2e-3, strict=True)
    if tensor.requires_grad:
        result.sum().backward()
        assert (tensor.grad.shape, tensor.grad.dtype) == (array.shape, array.dtype)


@cases("""
    np.exp(x, where=x > 0); np.copy(x, subok=True); np.ravel(x, "K"); np.sort(x, order="name")
    np.pad(x, 1, "reflect", reflect_type="odd"); np.pad(x, 1, "edge", constant_values=1)
    np.quantile(x, 0.5, weights=np.ones((2, 2)), method="inverted_cdf"); np.max(x, where=x > 0)
    np.einsum("ij", x, order="F"); np.add.reduceat(x, [0]); np.astype(x, str)
""")
def test_what_is_not_supported_raises(expression):
    with pytest.raises((TypeError, ValueError)):
        run(expression, computed(np.eye(2)))


@cases("""
    np.einsum("ij,jk", x, x); np.einsum("ii", x); np.einsum("ijk", x); np.tensordot(x, x, 1)
    np.dot(x, x); np.split(x, 2, 1); np.average(x, 1, [1, 2]); np.interp(1, x[0], x[:, 0])
    np.pad(x, -1); np.take(x, 6); np.put(x, 6, 1); np.quantile(x, 2); np.gradient(x, edge_order=2)
    np.take_along_axis(x, np.array([[3], [0]]), 1); np.take_along_axis(x, np.array([[-3] * 3]), 0)
    np.vecdot(x, x[:, :1]); np.stack([x, x.T]); np.moveaxis(x, 0, 2); np.block([x, [x]])
""")
def test_what_numpy_refuses_is_refused(expression):
    for x in (np.ones((2, 3)), computed(np.ones((2, 3)))):
        with pytest.raises((ValueError, IndexError)):
            run(expression, x)


@cases("np.full(2, x, float); np.copyto(np.zeros(2), x); np.add.at(np.zeros(2), [0, 0], x)")
def test_writing_into_an_array_works_only_if_no_gradient_is_lost(expression):
    with pytest.raises(ag.GraphCutError, match="zeros_like"):
        run(expression, computed([1.0, 2.0]))
    assert_array_equal(run(expression, ag.Tensor([1.0, 2.0])), run(expression, np.array([1.0, 2])))


def test_an_array_is_edited_with_a_constant_tensor():
    array = np.zeros(2)
    np.add.at(array, ag.Tensor([1, 1]), ag.Tensor([1.0, 2.0]))
    assert_array_equal(array, [0, 3])


def test_all_that_hips_autograd_differentiates_is_covered():
    pytest.importorskip("autograd.numpy")
    from autograd.core import primitive_vjps

    names = {getattr(primitive, "fun", primitive).__name__ for primitive in primitive_vjps}
    functions = {getattr(space, name, None) for name in names for space in (np, np.linalg)}
    assert len(functions) > 100
    assert set(filter(callable, functions)) - NUMPY.keys() == set()


def test_all_that_mygrad_takes_over_is_covered():
    tables = vars(pytest.importorskip("mygrad").tensor_base)
    functions = {key for name in tables if name.startswith("_REGISTERED") for key in tables[name]}
    assert len(functions) > 100
    assert functions - NUMPY.keys() == {np.isnat}  # which takes only dates and times


def test_tensors_in_a_list_can_be_joined_and_assigned():
    def function(x):
        wrapped = np.concatenate([[x[-1]], x, (2 * x[0], 7)])
        wrapped[1:3] = [x[0] * x[1], 0]
        return wrapped

    expected = [[0, 1], [5, 3], [0, 0], [2, 0], [0, 0]]
    assert ag.jacobian(function)(np.array([3.0, 5.0])).tolist() == expected


@pytest.mark.parametrize("edit", [np.put, np.place, np.putmask])
def test_an_edit_reaches_a_computed_tensor_with_no_axes(edit):
    x = ag.Tensor(1.0).copy()
    edit(x, 0 if edit is np.put else True, 5.0)
    assert x.item() == 5
