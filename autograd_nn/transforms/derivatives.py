"""grad and its relatives. Each records one call, and applies its derivative."""

from __future__ import annotations

from collections.abc import Callable, Iterator, ValuesView
from typing import Any

import numpy as np

from autograd_nn.core import GraphError, ShapeError, Tensor, set_grad_enabled, value_of
from autograd_nn.core.tensor import require_real_loss, seed_for
from autograd_nn.protocols import Array
from autograd_nn.transforms.linear import LinearMap, transposed
from autograd_nn.transforms.linearization import Argnums, Linearization, checked_seeds
from autograd_nn.transforms.variables import export, holds_tensor, variable
from autograd_nn.tree import Tree, children, leaves, leaves_like, rebuild

Function = Callable[..., Any]


def grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function that gives the gradient of `f`, which must return one real number.

    The gradient has the shapes, dtypes and containers of the argument at `argnums`; a tuple of
    positions gives a tuple of gradients. With `has_aux`, `f` returns `(number, aux)` and the
    result is `(gradient, aux)`.

    >>> grad(lambda x: np.sum(x**2))(np.array([1.0, 2.0]))
    array([2., 4.])
    >>> print(grad(grad(lambda x: x**3))(2.0))
    12.0
    """
    _require_function(f)

    def gradient(*args: Tree, **kwargs: object) -> Tree:
        call = Linearization(f, args, kwargs, argnums, has_aux)
        found = _gradient(call, call.is_connected)
        call.drop_graph()
        grads = call.export(call.primals, found)
        return (grads, call.exported_aux()) if has_aux else grads

    return gradient


def value_and_grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """As `grad`, but one call gives `(value, gradient)`, or `((value, aux), gradient)`.

    >>> value, gradient = value_and_grad(lambda p: p["w"] * p["x"])({"w": 2.0, "x": 3.0})
    >>> print(value, gradient["w"])
    6.0 3.0
    """
    _require_function(f)

    def value_and_gradient(*args: Tree, **kwargs: object) -> Tree:
        call = Linearization(f, args, kwargs, argnums, has_aux)
        found = _gradient(call, call.is_connected)
        call.drop_graph(keep_values=True)
        grads = call.export(call.primals, found)
        value = call.export(call.outputs[0], call.outputs)
        return ((value, call.exported_aux()) if has_aux else value), grads

    return value_and_gradient


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives `J[i..., j...] = ∂f[i...] / ∂x[j...]`, of shape `f.shape + x.shape`.

    It takes a pass for each input element or for each output element, whichever are fewer.
    With containers, each leaf of the output is replaced by a container like the argument.
    By a complex x, a real `f` has gradients for rows, and a complex one must be holomorphic.

    >>> jacobian(lambda x: x * x[0])(np.array([2.0, 3.0]))
    array([[4., 0.],
           [3., 2.]])
    """
    _require_function(f)

    def jacobian_of_f(*args: Tree, **kwargs: object) -> Tree:
        call = Linearization(f, args, kwargs, argnums)
        blocks = call.derivative().blocks()
        call.drop_graph()
        return rebuild(call.result, [call.export(call.primals, row) for row in blocks])

    return jacobian_of_f


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives all second derivatives, of shape `f.shape + x.shape + x.shape`.

    >>> hessian(lambda x: x[0] ** 2 * x[1])(np.array([1.0, 3.0]))
    array([[6., 2.],
           [2., 0.]])
    """
    _require_function(f)

    def hessian_of_f(*args: Tree, **kwargs: object) -> Tree:
        call = Linearization(f, args, kwargs, argnums)
        first = LinearMap(call.inputs, call.outputs, create_graph=True).blocks()
        second = [LinearMap(call.inputs, row, call.is_connected).blocks() for row in first]
        del first
        call.drop_graph()
        exported = [[call.export(call.primals, row) for row in rows] for rows in second]
        return rebuild(call.result, [rebuild(call.primals, rows) for rows in exported])

    return hessian_of_f


def jvp(f: Function, primals: Tree, tangents: Tree) -> tuple[Tree, Tree]:
    """`(f(*primals), J @ tangents)`: the value, and the derivative in one direction.

    `primals` and `tangents` are tuples with an entry for each argument, or one bare array.

    >>> jvp(lambda x: x**2, (np.array([1.0, 2.0]),), (np.array([1.0, 0.0]),))
    (array([1., 4.]), array([2., 0.]))
    """
    primals, tangents = _as_arguments(primals), _as_arguments(tangents)
    call = Linearization(f, primals, {}, range(len(primals)))
    product = call.product(transposed(call.inputs, call.outputs), tangents, "tangents", primals)
    call.drop_graph(keep_values=True)
    call.gives_tensors = holds_tensor((primals, tangents))
    return call.export(call.result, call.outputs), product(call.result)


def vjp(f: Function, *primals: Tree) -> tuple[Tree, Function]:
    """`(f(*primals), pullback)`, where `pullback(v)` is `v @ J`: a tuple, one for each argument.

    >>> value, pullback = vjp(lambda x: x**2, np.array([1.0, 2.0]))
    >>> pullback(np.array([1.0, 10.0]))
    (array([ 2., 40.]),)
    """
    call = Linearization(f, primals, {}, range(len(primals)))
    # The caller may change its own containers before it calls the pullback.
    inputs, outputs = rebuild(primals, call.inputs), rebuild(call.result, call.outputs)

    def pullback(cotangent: Tree) -> Tree:
        return call.product((call.inputs, call.outputs), cotangent, "the cotangent", outputs)(
            inputs
        )

    return call.export(outputs, call.outputs), pullback


def hvp(f: Function, primals: Tree, tangents: Tree) -> Tree:
    """`H @ tangents` for the Hessian H of `f`, at the cost of a few gradients.

    Arguments are as for `jvp`. The result is like the only argument, or a tuple for several.

    >>> hvp(lambda x: np.sum(x**3), (np.array([1.0, 2.0]),), (np.array([1.0, 1.0]),))
    array([ 6., 12.])
    """
    primals, tangents = _as_arguments(primals), _as_arguments(tangents)
    call = Linearization(f, primals, {}, range(len(primals)))
    # H is symmetric, so a backward pass through the gradient will do.
    product = call.product((call.inputs, _gradient(call, True)), tangents, "tangents", primals)
    call.drop_graph()
    products = product(primals)
    return products[0] if len(products) == 1 else products


def gradients(
    outputs: Tree, inputs: Tree, create_graph: bool = False, *, seeds: Tree = None
) -> Tree:
    """The gradient of the sum of all `outputs` by each of `inputs`, as Tensors.

    Each is a Tensor or a container of them, and the result is like `inputs`. `seeds`, which is
    like `outputs`, weights the sum. No `.grad` changes, and the graph is not released.

    >>> x = Tensor([1.0, 2.0], requires_grad=True)
    >>> slope = gradients(x**3, x, create_graph=True)
    >>> gradients(slope, x)
    Tensor([ 6., 12.])
    """
    inputs = list(inputs) if isinstance(inputs, Iterator | ValuesView) else inputs
    xs, ys = leaves(inputs), leaves(outputs)
    _require_recorded(ys, xs)
    weights: list[Array]
    if seeds is None:
        for y in ys:
            require_real_loss(y)
        weights = [np.ones(y.shape, y.dtype) for y in ys]
    else:
        weights = leaves_like(outputs, seeds, "seeds")
    with set_grad_enabled(create_graph):
        weights = checked_seeds(weights, ys, "seeds", create_graph)
        grads = LinearMap(xs, ys, create_graph).pull(weights)
        if create_graph:  # Even a constant gradient can be differentiated again, to give zeros.
            grads = [g if g.requires_grad else variable(value_of(g)) for g in grads]
        return export(inputs, grads, as_tensors=True, connected=create_graph)


def _gradient(call: Linearization, create_graph: bool) -> list[Any]:
    if children(call.result) is not None:
        raise TypeError(
            f"A gradient needs a function that returns one number, but it returned a "
            f"{type(call.result).__name__}. Pass has_aux=True to grad, or use ag.jacobian."
        )
    (y,) = call.outputs
    if y.size != 1:
        raise ShapeError(
            f"A gradient needs a function that returns one number, but it returned shape "
            f"{y.shape}. Reduce it, as with .sum(), or use ag.jacobian."
        )
    return LinearMap(call.inputs, [y], create_graph).pull([seed_for(y, None, create_graph)])


def _as_arguments(values: Tree) -> tuple[Tree, ...]:
    return tuple(values) if isinstance(values, tuple | list) else (values,)


def _require_function(f: object) -> None:
    if not callable(f):
        raise TypeError(
            f"Expected a function to differentiate, but got a {type(f).__name__}. For a tensor "
            "that is already computed, use ag.gradients(outputs, inputs)."
        )


def _require_recorded(outputs: list[Any], inputs: list[Any]) -> None:
    for value in (*outputs, *inputs):
        if not isinstance(value, Tensor):
            raise TypeError(
                f"gradients takes Tensors, but got a {type(value).__name__}. For a function of "
                "arrays, use ag.grad."
            )
    for i, x in enumerate(inputs):
        if not x.requires_grad:
            raise GraphError(
                f"Input {i} does not require grad, so its uses were not recorded. Make it with "
                "requires_grad=True before the outputs are computed."
            )
    if not any(y.requires_grad for y in outputs):
        raise GraphError(
            "No output has a graph. Compute the outputs outside no_grad(), and if they are "
            "gradients themselves, with create_graph=True."
        )
