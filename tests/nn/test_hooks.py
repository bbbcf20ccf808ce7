"""Forward hooks and pre-hooks act as PyTorch's do, and fire once however a module is run."""

import copy
import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_nn as ag
from autograd_nn import nn, optim
from autograd_nn.nn import functional as F
from tests.compiler.inside import has_replayed

X = np.random.default_rng(0).normal(size=(8, 3)).astype(np.float32)


def doubled(module, args, output):
    return 2 * output


def test_order_arguments_and_results_are_pytorchs(torch):
    def story(base):
        class Affine(base):
            def forward(self, x, shift=0):
                return 1 / x + shift

        module, log = Affine(), []

        def hook(name, result=None):
            return lambda m, *seen: log.append((name, m is module, *seen)) or result

        module.register_forward_pre_hook(hook("bare", 4))
        first = module.register_forward_pre_hook(hook("first", (2,)), prepend=True)
        keyed = module.register_forward_pre_hook(
            hook("keyed", ((8,), {"shift": 5})), with_kwargs=True
        )
        module.register_forward_hook(hook("after", 0))
        module.register_forward_hook(hook("before", 7), prepend=True, with_kwargs=True)
        once = module.register_forward_hook(lambda *seen: once.remove() or log.append("once"))
        module.register_forward_hook(hook("always"), always_call=True)
        log.append(module(1, shift=3))
        for handle in (first, first, keyed):
            handle.remove()
        log.append(module(1, shift=3))
        with module.register_forward_pre_hook(hook("zero", 0)), pytest.raises(ZeroDivisionError):
            module(1)
        return [*log, module(1), module.forward(1)]

    assert story(nn.Module) == story(torch.nn.Module)


def test_misuse_is_refused():
    layer = nn.ReLU()
    with pytest.raises(TypeError, match="must be a function"):
        layer.register_forward_hook(None)
    layer.register_forward_pre_hook(lambda m, args, kwargs: args, with_kwargs=True)
    with pytest.raises(TypeError, match=r"\(args, kwargs\)"):
        layer(X)


@pytest.mark.parametrize(
    "run",
    [
        lambda model: ag.checkpoint(model)(X).sum().backward(),
        lambda model: ag.vmap(model)(X).sum().backward(),
        lambda model: ag.vmap(ag.grad(lambda x: model(x).sum()))(X),
        lambda model: ag.hessian(lambda x: model(x).sum())(X[0]),
        lambda model: ag.compile(model, at_once=True)(X),
        lambda model: ag.predict(model, X),
        lambda model: model.summary(X),
    ],
)
def test_each_fires_once_and_gets_its_own_module(run):
    model, seen = nn.MLP([3, 4, 3]), []
    for module in (model, model[0]):
        module.register_forward_pre_hook(lambda m, args: seen.append(m))
        module.register_forward_hook(lambda m, args, output: seen.append(m))
    run(model)
    assert seen == [model, model[0], model[0], model]


@pytest.mark.parametrize("compile", [False, True])
def test_fit_fires_hooks_once_for_each_batch(compile):
    model, seen = nn.MLP([3, 4, 3]), []
    model[0].register_forward_hook(lambda *call: seen.append("forward"))
    model[0].weight.register_hook(lambda grad: seen.append("backward"))
    ag.fit(model, optim.SGD(model.parameters(), 0.1), F.mse_loss, (X, X), 4, 4, compile=compile)
    assert seen == ["forward", "backward"] * 8


def test_a_hook_that_comes_or_goes_between_replays_takes_effect():
    model, seen = nn.MLP([3, 4, 3]), []
    plain, run = model(X).numpy(), ag.compile(ag.no_grad()(lambda x: model(x)))

    def check(factor, replays):
        for _ in range(10):
            assert_allclose(run(X).numpy(), factor * plain, 1e-5)
        assert has_replayed(run) == replays

    check(1, replays=True)
    with model[2].register_forward_hook(doubled):
        check(2, replays=True)
        with model[2].register_forward_hook(lambda *call: seen.append(1)):
            check(2, replays=False)
    check(1, replays=True)
    assert len(seen) == 10


class Scaled(nn.Module):
    def __init__(self):
        self.layer, self.factor = nn.Identity(), 3
        self.handle = self.layer.register_forward_hook(self.scale)
        self.register_forward_hook(doubled)

    def scale(self, module, args, output):
        assert module is self.layer
        return self.factor * output

    def forward(self, x):
        return self.layer(x)


@pytest.mark.parametrize("wrap", [lambda model: model, ag.checkpoint])
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_hooks_of_its_own(clone, wrap):
    model = wrap(Scaled())
    twin = clone(model)
    twin.factor = 5
    assert (model(1), twin(1)) == (6, 10)
    twin.handle.remove()
    assert (model(1), twin(1)) == (6, 2)


def test_hooks_that_cannot_be_copied_break_nothing():
    def keep(outputs, module, args, output):
        outputs.append(output)

    model, outputs = nn.Linear(3, 2), []
    attributes = set(vars(model))
    model.handle = model.weight.register_hook(lambda grad: None)
    with model.register_forward_hook(partial(keep, outputs)):
        expected = model(X).numpy()
        assert_allclose(copy.deepcopy(model)(X).numpy(), expected)
        with pytest.warns(UserWarning, match="left out of the pickle"):
            assert_allclose(pickle.loads(pickle.dumps(model))(X).numpy(), expected)
    assert len(outputs) == 2
    assert set(vars(model)) == {*attributes, "handle"}


def test_a_module_may_keep_its_handles_under_the_usual_name():
    model = nn.Sequential(nn.Identity())
    model._hooks = [model[0].register_forward_hook(doubled)]
    assert model(1) == 2


def test_a_module_that_is_a_hook_is_no_part_of_the_state():
    model = nn.Sequential(nn.Linear(3, 2))
    model.register_forward_hook(nn.Linear(1, 1))
    assert list(model.state_dict()) == ["0.weight", "0.bias"]
