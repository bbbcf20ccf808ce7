import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import nn, optim
from tests.nn.peer import assert_close, normal

every_optimizer = pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {}),
        ("SGD", {"momentum": 0.9, "dampening": 0.2, "weight_decay": 0.1}),
        ("SGD", {"momentum": 0.9, "nesterov": True}),
        ("Adadelta", {}),
        ("Adadelta", {"lr": 0.5, "rho": 0.6, "eps": 0.1, "weight_decay": 0.1}),
        ("Adagrad", {}),
        ("Adagrad", {"lr_decay": 0.1, "weight_decay": 0.1, "initial_accumulator_value": 0.5}),
        ("RMSprop", {}),
        ("RMSprop", {"momentum": 0.5, "eps": 0.1}),
        ("RMSprop", {"alpha": 0.8, "weight_decay": 0.1, "momentum": 0.5, "centered": True}),
        ("Adam", {}),
        ("Adam", {"betas": (0.5, 0.6), "eps": 0.1, "weight_decay": 0.1, "amsgrad": True}),
        ("AdamW", {}),
    ],
    ids=str,
)


def groups(parameters):
    return [{"params": parameters[:2]}, {"params": parameters[2:], "lr": 0.05}]


def descend(optimizer, parameters, steps, convert):
    for step in steps:
        optimizer.zero_grad()
        # The first parameter misses a step, so its count falls behind the others'.
        for p in parameters[step == 1 :]:
            p.grad = convert(normal(*p.shape, dtype=p.detach().numpy().dtype, seed=step))
        optimizer.step()


def both(torch, name, options, shape, dtype):
    arrays = [normal(*s, dtype=dtype, seed=9) for s in [(3,), shape, ()]]
    ours = [ag.Tensor(np.array(x, order="F"), requires_grad=True) for x in arrays]
    theirs = [torch.tensor(x, requires_grad=True) for x in arrays]
    return (
        (getattr(optim, name)(groups(ours), **options), ours),
        (getattr(torch.optim, name)(groups(theirs), **options), theirs),
    )


@every_optimizer
@pytest.mark.parametrize(("shape", "dtype"), [((4, 5), np.float64), ((131, 67), np.float32)])
def test_steps_match_pytorch(torch, name, options, shape, dtype):
    ours, theirs = both(torch, name, options, shape, dtype)
    descend(*ours, range(6), np.asarray)
    descend(*theirs, range(6), torch.tensor)
    for found, expected in zip(ours[1], theirs[1], strict=True):
        assert_close(found, expected)


@every_optimizer
def test_a_state_dict_moves_both_ways(torch, name, options):
    ours, theirs = both(torch, name, options, (4, 5), np.float64)
    descend(*ours, range(3), np.asarray)
    descend(*theirs, range(3), torch.tensor)
    state = ours[0].state_dict()
    for entry in state["state"].values():
        entry.update({key: torch.tensor(value) for key, value in entry.items()})
    our_next = getattr(optim, name)(groups(ours[1]))
    their_next = getattr(torch.optim, name)(groups(theirs[1]))
    our_next.load_state_dict(theirs[0].state_dict())
    their_next.load_state_dict(state)
    descend(our_next, ours[1], range(3, 6), np.asarray)
    descend(their_next, theirs[1], range(3, 6), torch.tensor)

    _, unbroken = both(torch, name, options, (4, 5), np.float64)
    descend(*unbroken, range(6), torch.tensor)
    for found, moved, expected in zip(ours[1], theirs[1], unbroken[1], strict=True):
        assert_close(found, expected)
        assert_close(moved.detach(), expected)


@pytest.mark.parametrize(
    ("name", "options", "end"),
    [
        ("SGD", {"lr": 0.95}, (-0.350393, 0.084782)),
        ("SGD", {"lr": 0.1, "momentum": 0.9}, (0.896414, 0.088086)),
        ("Adagrad", {"lr": 1.5}, (-0.12016, 0)),
        ("Adam", {"lr": 0.3}, (0.1360, 0.3182)),
    ],
)
def test_paths_on_a_bowl_end_where_saitohs_do(name, options, end):
    point = ag.Tensor([-7.0, 2.0], requires_grad=True)
    optimizer = getattr(optim, name)([point], **options)
    for _ in range(30):
        optimizer.zero_grad()
        (point[0] ** 2 / 20 + point[1] ** 2).backward()
        optimizer.step()
    assert point.tolist() == pytest.approx(end, abs=5e-5)


@pytest.mark.parametrize("size", [2, 10_000])
def test_a_step_leaves_an_older_graph_and_an_older_state_alone(size):
    p = nn.Parameter(np.ones(size))
    optimizer = optim.SGD([p], lr=0.25, momentum=0.5)
    p.grad = np.ones(size)
    optimizer.step()
    loss, state = (p * p).sum(), optimizer.state_dict()
    optimizer.step()
    optimizer.zero_grad()
    loss.backward()
    assert (p.grad == 2 * 0.75).all()
    assert (state["state"][0]["momentum_buffer"] == 1).all()


def test_centred_rmsprop_stays_finite_under_a_steady_gradient():
    p = nn.Parameter(np.zeros(50))
    optimizer = optim.RMSprop([p], alpha=0.5, centered=True)
    p.grad = normal(50)
    for _ in range(60):
        optimizer.step()
    assert np.isfinite(p).all()


def test_two_optimizers_from_the_same_groups_are_independent():
    shared = [{"params": [nn.Parameter([1.0])]}]
    first, second = optim.SGD(shared, lr=0.1), optim.SGD(shared, lr=0.2)
    first.param_groups[0]["lr"] = 5
    assert (second.param_groups[0]["lr"], list(shared[0])) == (0.2, ["params"])


P = nn.Parameter([1.0])


@pytest.mark.parametrize(
    ("error", "words", "mistake"),
    [
        (TypeError, "such as model.parameters", lambda: optim.SGD(nn.Linear(1, 1))),
        (TypeError, "computed tensor", lambda: optim.SGD([P * 2])),
        (ValueError, "no parameters", lambda: optim.Adam(iter([]))),
        (ValueError, "two groups", lambda: optim.SGD([{"params": P}, {"params": P}])),
        (ValueError, "lr must be 0 or more", lambda: optim.Adagrad([P], lr=-1)),
        (ValueError, "alpha must be below 1", lambda: optim.RMSprop([P], alpha=1)),
        (ValueError, "rho must be", lambda: optim.Adadelta([P], rho=1.1)),
        (ValueError, "betas must be", lambda: optim.Adam([P], betas=(0.9, 1))),
        (ValueError, "needs a momentum", lambda: optim.SGD([P], nesterov=True)),
        (
            ag.StateError,
            "The state lacks",
            lambda: optim.Adam([P]).load_state_dict(optim.SGD([P]).state_dict()),
        ),
    ],
)
def test_a_mistake_is_explained(error, words, mistake):
    with pytest.raises(error, match=words):
        mistake()
