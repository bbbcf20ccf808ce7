"""Backward passes that are recorded, batched or recomputed, or that go through `np.linalg`."""

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import nn
from tests.compiler.comparing import assert_close

W = np.random.default_rng(0).normal(size=(4, 4))


def roots(x):
    """Its unused elements have the slope NaN if x has a negative one."""
    return np.where(x > 0, np.sqrt(x), 0) @ W


def total(x):
    return (roots(x) ** 3).sum()


def sign_of_slope(x):
    """A comparison swallows the NaN of a gradient that went without its masks."""
    x = ag.Tensor(x, requires_grad=True)
    return ag.gradients(total(x), x, create_graph=True) >= 0


TRANSFORMS = {
    "hvp": lambda x: ag.hvp(total, x, x),
    "jvp": lambda x: ag.jvp(roots, x, x)[1],
    "jacobian": ag.jacobian(roots),
    "jacobian by columns": ag.jacobian(lambda x: roots(x)[:, None] * W[0]),
    "hessian": ag.hessian(total),
    "third derivative": ag.jacobian(ag.hessian(total)),
    "vmap of grad": lambda x: ag.vmap(ag.grad(total))(np.stack([x, 2 * x])),
    "checkpoint": ag.grad(ag.checkpoint(total)),
    "comparison of a gradient": lambda x: sign_of_slope(x) * 1.0,
}


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transform_is_one_plan_and_unused_elements_contribute_zero(name, calls):
    plain = TRANSFORMS[name]
    compiled = ag.compile(plain)
    for x in np.array([[1.0, 2, 3, 4], [2, 1, 5, 3], [3, 2, 2, 1]]):
        assert_close([compiled(x)], [plain(x)], 1e-12)
    assert [(call.plans, call.fallbacks) for call in calls[1:]] == [(1, [])] * 2
    x = np.array([1.0, -2, 0, 4])
    assert np.isfinite(np.asarray(plain(x))).all()
    assert_close([compiled(x)], [plain(x)], 1e-12)


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_recorded_gradient_that_leaves_the_plan_keeps_its_masks():
    def slope(x):
        return ag.gradients(total(x), x, create_graph=True)

    compiled = ag.compile(slope, at_once=True)
    for values in ([1.0, 2, 3, 4], [1.0, -2, 0, 4]):
        x = ag.Tensor(values, requires_grad=True)
        found, expected = ([g := f(x), ag.gradients(g**2, x)] for f in (compiled, slope))
        assert_close(found, expected, 1e-12)


def test_a_step_with_a_gradient_penalty_is_one_plan(calls):
    weights = []
    for wrap in (lambda f: f, ag.compile):
        ag.manual_seed(0)
        critic = nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 1))
        optimizer = ag.optim.SGD(critic.parameters(), lr=0.1)

        def step(critic=critic, optimizer=optimizer):
            x = ag.Tensor(W, requires_grad=True, dtype=np.float32)
            scores = critic(x)
            slopes = ag.gradients(scores, x, create_graph=True)
            optimizer.zero_grad()
            (scores.mean() + ((slopes**2).sum(1) - 1).mean() ** 2).backward()
            optimizer.step()

        step = wrap(step)
        for _ in range(3):
            step()
        weights.append(list(critic.parameters()))
    assert_close(*weights, 1e-5)
    assert (calls[-1].plans, calls[-1].is_whole) == (1, True)


def test_a_singular_matrix_is_refused_at_the_line_that_needs_its_inverse(calls):
    @ag.compile
    def attempt(values):
        a, refused = ag.Tensor(values, requires_grad=True), []
        logarithm, doubled = np.linalg.slogdet(a * 1)[1], a.detach() * 2
        try:
            logarithm.backward()
        except np.linalg.LinAlgError:
            refused.append("backward")
        try:
            np.linalg.solve(doubled + 0, np.ones(2))
        except np.linalg.LinAlgError:
            refused.append("solve")
        return refused, None if a.grad is None else a.grad.tolist(), doubled.tolist()

    for _ in range(3):
        assert attempt([[2.0, 0], [0, 4]]) == ([], [[0.5, 0], [0, 0.25]], [[4, 0], [0, 8]])
    assert calls[-1].is_planned
    for _ in range(3):
        assert attempt([[1.0, 1], [1, 1]]) == (["backward", "solve"], None, [[2, 2], [2, 2]])


@pytest.mark.parametrize("rows", [1, 11, 100])
def test_a_planned_solve_gives_the_gradients_of_both_sides(rows, calls):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(rows, rows)), rng.normal(size=(2, rows, 9))
    plain = ag.grad(lambda a, b: (np.linalg.solve(a, b) ** 2).sum(), (0, 1))
    assert_close(ag.compile(plain, at_once=True)(a, b), plain(a, b), 1e-9)
    assert calls[-1].is_planned


def test_solve_and_slogdet_are_planned_with_their_factors(calls):
    def evidence(a):
        return W[0] @ np.linalg.solve(a, W[1]) + np.linalg.slogdet(a).logabsdet

    plain = ag.hessian(evidence)
    compiled = ag.compile(plain)
    for a in (W, W.T.copy(), W + np.eye(4), W[::-1].copy()):
        assert_close([compiled(a)], [plain(a)], 1e-10)
    assert calls[-1].is_planned
    assert "not fused" not in compiled.explain()
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        compiled(np.ones((4, 4)))


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_shared_matrix_that_turns_infinite_spoils_only_the_rows_that_use_it():
    matrix = W.copy()
    compiled = ag.compile(ag.jacobian(lambda x: matrix @ x))
    for _ in range(6):
        assert_close([compiled(W[0])], [W], 1e-12)
    matrix[1, 2] = np.inf
    for _ in range(3):
        np.testing.assert_array_equal(compiled(W[0]), matrix)
