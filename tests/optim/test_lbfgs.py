import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import nn, optim, tree
from tests.training.problems import blobs, network

WOLFE = {"line_search_fn": "strong_wolfe"}
FUNCTIONS = {
    "valley": lambda x, y: (100 * (y - x**2) ** 2 + (1 - x) ** 2).sum(),
    "far away": lambda x, y: (((x - 6) ** 2 + 1) ** 0.5).sum() + 1e-3 * (y**4).sum(),
    "kinked": lambda x, y: (abs(x - 0.3) ** 1.1).sum() + ((x * y - 1) ** 2).sum(),
}


def start(library, tensor, function="valley", size=3, **options):
    """An optimizer, and a function that takes steps with it and gives their losses."""
    values = np.random.default_rng(0).normal(size=(3, 2, size))
    x, y, unused = (tensor(np.asfortranarray(v) if tensor is ag.Tensor else v) for v in values)
    optimizer = library.LBFGS([p.requires_grad_() for p in (x, unused, y)], **options)

    def closure():
        optimizer.zero_grad()
        loss = FUNCTIONS[function](x, y)
        loss.backward()
        return loss

    def steps(count):
        losses = [optimizer.step(closure).item() for _ in range(count)]
        return np.concatenate([losses, x.detach().numpy()[:, :3], y.detach().numpy()[:, :3]], None)

    return optimizer, steps


@pytest.mark.filterwarnings("ignore:Converting a tensor")
@pytest.mark.parametrize(
    "options",
    [
        {"lr": 0.1, "max_iter": 4},
        {"lr": 0.5, "max_iter": 1, "history_size": 1},
        {"lr": 0.1, "max_iter": 4, "size": 12_000},
        {"max_iter": 1, **WOLFE},
        {"max_iter": 9, "tolerance_grad": 20, **WOLFE},
        {"max_iter": 9, "tolerance_change": 0.1, **WOLFE},
        *[
            {"function": function, "lr": lr, "max_iter": 4, "max_eval": most, **WOLFE}
            for function in FUNCTIONS
            for lr, most in ((1, None), (0.03, 30), (50, 30))
        ],
    ],
    ids=str,
)
def test_it_tries_the_points_that_pytorchs_does(torch, options):
    ours, theirs = start(optim, ag.Tensor, **options), start(torch.optim, torch.tensor, **options)
    np.testing.assert_allclose(ours[1](3), theirs[1](3), rtol=1e-6)
    found, expected = (pair[0].state_dict()["state"][0] for pair in (ours, theirs))
    assert found.keys() == expected.keys() - {"al"}
    assert (found["func_evals"], found["n_iter"]) == (expected["func_evals"], expected["n_iter"])


@pytest.mark.filterwarnings("ignore:Converting a tensor")
def test_a_state_dict_moves_both_ways_and_through_a_file(torch, tmp_path):
    def as_torch(state):
        return tree.map_leaves(lambda x: torch.tensor(x) if type(x) is np.ndarray else x, state)

    def through_file(state):
        ag.save(state, tmp_path / "state")
        return ag.load(tmp_path / "state")

    ours, theirs = (optim, ag.Tensor), (torch.optim, torch.tensor)
    for source, target, convert, rtol in (
        (ours, theirs, as_torch, 1e-7),
        (theirs, ours, dict, 1e-7),
        (ours, ours, through_file, 0),
    ):
        running, resumed = start(*source, max_iter=5, **WOLFE), start(*target, lr=0.5, max_iter=2)
        running[1](1)
        resumed[0].load_state_dict(convert(running[0].state_dict()))
        for a, b in zip(*(x[0].param_groups[0]["params"] for x in (running, resumed)), strict=True):
            b.data[...] = target[1](a.detach().numpy())
        np.testing.assert_allclose(resumed[1](2), running[1](2), rtol=rtol)


def test_the_line_search_steps_back_from_where_the_loss_has_no_value():
    x = ag.Tensor([0.1], requires_grad=True)

    def closure():
        with np.errstate(invalid="ignore"):
            (loss := (100 * x - np.log(x)).sum()).backward()
        return loss

    with pytest.raises(FloatingPointError, match="no step was taken"):
        (plain := optim.LBFGS([x])).step(closure)
    assert (x.tolist(), plain.state) == ([0.1], {})
    optim.LBFGS([x], max_iter=50, **WOLFE).step(closure)
    assert x.item() == pytest.approx(0.01, rel=1e-5)


def test_an_interrupted_step_changes_nothing(monkeypatch):
    (_, expected), (_, steps) = (start(optim, ag.Tensor, max_iter=5, **WOLFE) for _ in range(2))
    expected(1), steps(1)
    calls = iter([FUNCTIONS["valley"]] * 3)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setitem(FUNCTIONS, "valley", lambda x, y: next(calls, lambda *_: exit())(x, y))
        steps(1)
    assert steps(2).tolist() == expected(2).tolist()


def test_a_compiled_closure_is_replayed_as_one_plan():
    x, y = blobs()

    def train(compile):
        model = network(dtype=float)
        optimizer = optim.LBFGS(model.parameters(), max_iter=4, **WOLFE)

        @compile
        def closure():
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(x), y)
            loss.backward()
            return loss

        return [optimizer.step(closure).item() for _ in range(4)], closure

    (found, closure), (expected, _) = train(ag.compile), train(lambda f: f)
    assert found == pytest.approx(expected, rel=1e-7)
    assert "none of its Python.\n\n1 plan took" in closure.explain()


P = nn.Parameter([1.0])


@pytest.mark.parametrize(
    ("error", "words", "mistake"),
    [
        (TypeError, "needs a function", lambda: optim.LBFGS([P]).step()),
        (TypeError, "must return the loss", lambda: optim.LBFGS([P]).step(lambda: None)),
        (ValueError, "must call backward", lambda: optim.LBFGS([P]).step(lambda: P.sum())),
        (ValueError, "one group", lambda: optim.LBFGS([{"params": [P]}, {"params": []}])),
        (ValueError, "strong_wolfe", lambda: optim.LBFGS([P], line_search_fn="wolfe")),
    ],
)
def test_a_mistake_is_explained(error, words, mistake):
    with pytest.raises(error, match=words):
        mistake()


def test_the_state_of_another_model_is_refused():
    optimizer, steps = start(optim, ag.Tensor, lr=0.1, max_iter=2)
    steps(1)
    with pytest.raises(ag.StateError, match="for 18 weights, not for 24"):
        start(optim, ag.Tensor, size=4)[0].load_state_dict(optimizer.state_dict())
