"""Running the same thing here and in PyTorch, and comparing."""

import numpy as np

import autograd_nn as ag
from autograd_nn import nn


def normal(*shape, dtype=np.float64, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(dtype)


def assert_close(ours, theirs, name=""):
    """Equal in shape and dtype, and in value to within rounding of the largest element."""
    ours, theirs = ours.numpy(), theirs.detach().numpy()
    tolerance = 1e-10 if theirs.dtype == np.float64 else 3e-5
    size = np.abs(theirs[np.isfinite(theirs)]).max(initial=1)
    np.testing.assert_allclose(
        ours, theirs, rtol=0, atol=tolerance * size, err_msg=name, strict=True
    )


def flattened(result):
    if isinstance(result, tuple):
        return [tensor for part in result for tensor in flattened(part)]
    return [result]


def assert_same_function(torch, ours, theirs, *arrays):
    """The outputs, and the gradients of the float inputs for a random gradient of the outputs."""
    our_inputs = [ag.Tensor(x, requires_grad=x.dtype.kind == "f") for x in arrays]
    their_inputs = [torch.tensor(x, requires_grad=x.dtype.kind == "f") for x in arrays]
    our_total = their_total = 0
    outputs = flattened(ours(*our_inputs)), flattened(theirs(*their_inputs))
    for found, expected in zip(*outputs, strict=True):
        assert_close(found, expected, "output")
        seed = normal(*found.shape, dtype=found.dtype, seed=1)
        our_total += (found * seed).sum()
        their_total += (expected * torch.tensor(seed)).sum()
    our_total.backward()
    their_total.backward()
    for i, (found, expected) in enumerate(zip(our_inputs, their_inputs, strict=True)):
        if expected.requires_grad:
            assert_close(found.grad, expected.grad, f"gradient of input {i}")


def to_torch(torch, state):
    return {key: torch.tensor(value.numpy()) for key, value in state.items()}


def assert_same_module(torch, build, *arrays, dtype=np.float64, call=None):
    """`build(nn)` gives the same module in both: in training twice, and then in evaluation."""
    ours, theirs = build(nn).astype(dtype), build(torch.nn).to(getattr(torch, dtype.__name__))
    for parameter in ours.parameters():
        parameter.data += 0.05 * normal(*parameter.shape, dtype=dtype)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    theirs.load_state_dict(to_torch(torch, ours.state_dict()))
    ours = build(nn).astype(dtype)
    ours.load_state_dict(theirs.state_dict())

    call = call or (lambda module, *inputs: module(*inputs))
    for training in (True, True, False):
        ours.train(training)
        theirs.train(training)
        assert_same_function(
            torch, lambda *xs: call(ours, *xs), lambda *xs: call(theirs, *xs), *arrays
        )
        for name, parameter in ours.named_parameters():
            assert_close(parameter.grad, theirs.get_parameter(name).grad, f"gradient of {name}")
        for name, value in ours.state_dict().items():
            assert_close(value, theirs.state_dict()[name], name)
