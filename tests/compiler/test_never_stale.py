"""Python's state stays live under `compile`. Each scenario runs plain, and then compiled."""

import copy
import math
import pickle
import types

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import nn, optim
from autograd_nn.nn import functional as F
from tests.compiler.comparing import as_array
from tests.compiler.inside import watching

SCENARIOS = []


def scenario(run):
    SCENARIOS.append(run)
    return run


class Trainer:
    def __init__(self):
        self.model = nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Linear(8, 2))
        self.optimizer = optim.SGD(self.model.parameters(), lr=0.1)
        self.rng = np.random.default_rng(0)

    def batch(self, size=6):
        return self.rng.normal(size=(size, 3)).astype(np.float32), self.rng.integers(2, size=size)

    def loss(self, x, y):
        return F.cross_entropy(self.model(x), y)

    def step(self, x, y):
        self.optimizer.zero_grad()
        loss = self.loss(x, y)
        loss.backward()
        self.optimizer.step()
        return loss

    def weights(self):
        return list(self.model.state_dict().values())


@scenario
def a_learning_rate_changes(compile):
    t = Trainer()
    step = compile(t.step)
    for i in range(6):
        t.optimizer.param_groups[0]["lr"] = 0.5**i
        step(*t.batch())
    return t.weights()


@scenario
def closure_variables_change(compile):
    scale, exponent, axis, offset = 1, 2, 0, np.zeros(2)
    function = compile(lambda x: ((x + offset) ** exponent * scale).sum(axis))
    results = []
    for i in range(12):
        scale, exponent, axis = i if i % 2 else i / 3, [2, 3, 2.5][i // 4], i // 6
        offset += 1
        results.append(function(ag.Tensor([[1.0, 2.0], [3.0, 4.0]])))
    return results


@scenario
def a_branch_on_a_value_flips(compile):
    function = compile(lambda x: x * 2 if (x * x).sum() > 4 else x - 1)
    return [function(ag.Tensor([v, 1.0])) for v in (0, 0, 0, 5, 5, 5, 0)]


@scenario
def values_are_read_in_mid_step(compile):
    t, seen = Trainer(), []

    @compile
    def step(x, y):
        t.optimizer.zero_grad()
        loss = t.loss(x, y)
        seen.extend([loss.item(), float(f"{loss:.4f}"), len(str(loss)) > 0])
        loss.backward()
        seen.append(t.model[0].weight.grad.numpy())
        t.optimizer.step()

    for _ in range(4):
        step(*t.batch())
    return seen + t.weights()


@scenario
def the_last_batch_is_short(compile):
    t = Trainer()
    step = compile(t.step)
    return [step(*t.batch(size)) for size in (6, 6, 6, 1) * 3] + t.weights()


@scenario
def train_and_eval_with_dropout_and_batch_norm(compile):
    t = Trainer()
    t.model.append(nn.BatchNorm1d(2)).append(nn.Dropout(0.4))
    step, losses = compile(t.step), []
    for training in (True, True, True, False, False, False, True):
        t.model.train(training)
        losses.append(step(*t.batch()))
    return losses + t.weights()


@scenario
def a_parameter_is_frozen_edited_or_replaced(compile):
    t = Trainer()
    step, losses = compile(t.step), []
    for i in range(12):
        if i == 3:
            t.model[0].weight.requires_grad = False
        if i == 6:
            t.model[2].weight = nn.Parameter(np.ones((2, 8)))
        if i == 9:
            t.model[0].bias.data[0] += 1
        losses.append(step(*t.batch()))
    return losses + t.weights()


@scenario
def numpy_draws_random_numbers(compile):
    np.random.seed(0)
    function = compile(lambda x: x * np.random.rand(2) + np.random.rand())
    return [function(ag.Tensor([1.0, 2.0])) for _ in range(4)]


@scenario
def an_array_is_edited_after_its_use(compile):
    @compile
    def function(x):
        buffer, index = np.ones(2), np.array([0, 0])
        y = (x * buffer)[index]
        buffer[:], index[:] = 7, 1
        return y + (x * buffer)[index]

    return [function(ag.Tensor([1.0, v])) for v in range(4)]


@scenario
def gradients_accumulate_over_calls(compile):
    t = Trainer()
    accumulate = compile(lambda x, y: t.loss(x, y).backward())
    for _ in range(5):
        accumulate(*t.batch())
    return [p.grad for p in t.model.parameters()]


@scenario
def results_are_kept_and_fed_back(compile):
    function = compile(lambda x: np.tanh(x) + 0.5)
    results = [ag.Tensor(np.linspace(0, 1, 20_000))]
    for _ in range(6):
        results.append(function(results[-1]))
    return results


@scenario
def old_weights_are_kept(compile):
    t = Trainer()
    step, kept = compile(t.step), []
    for _ in range(5):
        weight = t.model[0].weight
        kept += [weight.detach(), weight.numpy()]
        step(*t.batch())
        kept.append(weight.grad)
    return kept


@scenario
def one_tensor_is_passed_twice(compile):
    a, b = (ag.Tensor([v, 2.0], requires_grad=True) for v in (1.0, 3.0))
    function = compile(lambda x, y: (x * y * y).sum().backward())
    for pair in [(a, a)] * 3 + [(a, b)] * 3 + [(a, a), (a, a.detach()), (b, a)]:
        function(*pair)
    return [a.grad, b.grad]


@scenario
def one_method_runs_on_two_instances(compile):
    class Compiled(Trainer):
        step = compile(Trainer.step)

    trainers = [Compiled(), Compiled()]
    for t in trainers * 4:
        t.step(*t.batch())
    return trainers[0].weights() + trainers[1].weights()


@scenario
def an_exception_leaves_the_work_that_was_done(compile):
    t = Trainer()

    @compile
    def step(x, y, fail):
        t.loss(x, y).backward()
        if fail:
            raise KeyError
        t.optimizer.step()

    for fail in (False, False, False, True, True, False):
        try:
            step(*t.batch(), fail)
        except KeyError:
            assert fail
    return t.weights() + [p.grad for p in t.model.parameters()]


@scenario
def the_step_catches_its_own_errors(compile):
    t = Trainer()

    @compile
    def step(x, y, row):
        try:
            picked = (ag.Tensor(x) * 2)[np.array([row])]
            return t.step(x, y) + np.linalg.inv(picked[:, :1] * (row != 2)).sum()
        except (IndexError, np.linalg.LinAlgError) as error:
            return len(type(error).__name__)

    results = []
    for label, row in [(0, 0), (1, 1), (0, 0), (2, 0), (-1, 0), (0, 6), (0, 2), (1, 0)]:
        x, y = t.batch()
        y[3] = label
        results.append(step(x, y, row))
    return results + t.weights()


@scenario
def a_custom_rule_reads_a_global(compile):
    state = types.SimpleNamespace(factor=1.0)
    op = ag.primitive(lambda x: x * state.factor, lambda g, out, x: g * state.factor)
    x = ag.Tensor([1.0, 2.0], requires_grad=True)

    @compile
    def function():
        y = np.exp(op(x * 0.1)).sum()
        state.factor += 1
        y.backward()
        state.factor += 1
        return y

    return [function() for _ in range(4)] + [x.grad]


@scenario
def views_follow_edits_inside_and_afterwards(compile):
    @compile
    def function(x):
        y = x * 2
        head, before = y[:1], y + 0
        y += 1
        tail = y[1:]
        return y, head, tail, before

    results = []
    for v in range(4):
        y, head, tail, before = function(ag.Tensor([1.0, v]))
        tail *= 10
        y[0] = -1
        results += [y, head, tail, before]
    return results


@scenario
def a_step_is_refused_when_the_loss_is_not_finite(compile):
    t, refused = Trainer(), []

    @compile
    def step(x, y, extra):
        t.optimizer.zero_grad()
        loss = t.loss(x, y) + extra
        loss.backward()
        t.optimizer.step(only_if_finite=loss)

    for extra in (0.0, 0.0, 0.0, math.inf, math.nan, 0.0):
        try:
            step(*t.batch(), extra)
        except FloatingPointError:
            refused.append(extra)
    assert len(refused) == 2
    return t.weights()


@scenario
def a_detached_view_of_a_weight_is_kept(compile):
    t, kept = Trainer(), []

    @compile
    def step(x, y):
        rows = t.model[0].weight[1:]
        kept.append(rows.detach())
        (rows * x[0]).sum().backward()
        del rows
        t.optimizer.step()

    for _ in range(4):
        step(*t.batch())
    return kept


@scenario
def one_weight_is_edited_and_another_kept_before_the_update(compile):
    t, kept = Trainer(), []

    @compile
    def step(x, y):
        t.loss(x, y).backward()
        with ag.no_grad():
            t.model[0].weight *= 0.9
        kept.append(t.model[2].weight.detach())
        t.optimizer.step()

    for _ in range(4):
        step(*t.batch())
    return kept + t.weights()


@scenario
def an_operand_is_a_list_of_results(compile):
    @compile
    def function(x):
        y = x * 2
        z = y + [y.sum(), y.max()]  # noqa: RUF005
        return (x - 5) * z

    return [function(ag.Tensor([1.0, v])) for v in range(4)]


@scenario
def copies_and_pickles_are_made_in_mid_step(compile):
    t, kept = Trainer(), []

    @compile
    def step(x, y):
        t.loss(x, y).backward()
        kept.append(copy.deepcopy(t.model)[0].weight.grad)
        kept.append(pickle.loads(pickle.dumps(t.loss(x, y).detach())))
        kept.append(copy.copy(ag.Tensor(x) * 2))
        t.optimizer.step()

    for _ in range(4):
        step(*t.batch())
    return kept


@scenario
def indexing_by_an_array_without_axes_copies(compile):
    @compile
    def function(x):
        y = x * 2
        y[np.array(0)][...] = 0
        return y

    return [function(ag.Tensor(np.ones((2, 2)))) for _ in range(3)]


# Every call of any other scenario runs as one plan.
SPLIT = {
    a_branch_on_a_value_flips,
    values_are_read_in_mid_step,
    the_step_catches_its_own_errors,
    a_custom_rule_reads_a_global,
    one_weight_is_edited_and_another_kept_before_the_update,
    an_operand_is_a_list_of_results,
    copies_and_pickles_are_made_in_mid_step,
}
FALL_BACK = {a_custom_rule_reads_a_global, a_step_is_refused_when_the_loss_is_not_finite}


@pytest.mark.filterwarnings("ignore:These gradients were added")  # Some scenarios never drop them.
@pytest.mark.parametrize("run", SCENARIOS, ids=lambda run: run.__name__)
def test_compiled_equals_plain(run):
    expected = run(lambda function: function)
    for at_once in (False, True):
        ag.manual_seed(0)
        with watching() as calls:
            found = run(lambda function, at_once=at_once: ag.compile(function, at_once))
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(as_array(ours), as_array(theirs), 1e-4, 1e-5, strict=True)
        assert any(call.plans for call in calls)
        if at_once:  # Otherwise each new sequence runs op by op the first time.
            assert all(call.plans or call.fallbacks for call in calls)
            assert any(call.splits for call in calls) == (run in SPLIT)
            assert any(call.fallbacks for call in calls) == (run in FALL_BACK)
