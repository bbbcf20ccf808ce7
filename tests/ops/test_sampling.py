"""Samples have the right distributions, follow the seed, and are right under every transform."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import autograd_nn as ag
from autograd_nn import nn, optim
from autograd_nn.nn import functional as F
from tests.compiler.inside import watching

WEIGHTS = np.array([1.0, 0.0, 4.0, 2.0, 0.5])
SAMPLERS = {
    "randn": lambda: ag.randn(20),
    "rand": lambda: ag.rand(20),
    "randn_like": lambda: ag.randn_like(np.zeros(20)),
    "rand_like": lambda: ag.rand_like(np.zeros(20)),
    "normal": lambda: ag.normal(np.zeros(20), np.ones(20)),
    "randint": lambda: ag.randint(100, (20,)),
    "randperm": lambda: ag.randperm(20),
    "bernoulli": lambda: ag.bernoulli(np.full(60, 0.5)),
    "multinomial": lambda: ag.multinomial(np.ones(30), 20),
    "with replacement": lambda: ag.multinomial(np.ones(30), 20, replacement=True),
}
every_sampler = pytest.mark.parametrize("sample", SAMPLERS.values(), ids=SAMPLERS)


def assert_frequencies(indices, chances):
    counts, chances = np.bincount(np.ravel(indices), minlength=len(chances)), np.asarray(chances)
    assert not counts[chances == 0].any()
    expected = counts.sum() * chances / chances.sum()
    assert stats.chisquare(counts[chances > 0], expected[chances > 0]).pvalue > 1e-3


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("size", [2000, 70_001])
@pytest.mark.parametrize(("sample", "law"), [(ag.randn, stats.norm), (ag.rand, stats.uniform)])
def test_floats_follow_their_law(sample, law, size, dtype):
    x = sample(size, dtype=dtype).numpy()
    assert (x.shape, x.dtype) == ((size,), dtype)
    assert stats.kstest(x.astype(float), law.cdf).pvalue > 1e-3
    assert sample is ag.randn or (x.min() >= 0 and x.max() < 1)


def test_a_large_normal_draw_has_its_tails_and_no_correlation_at_any_lag():
    x = ag.randn(1 << 19).numpy().astype(float)
    assert stats.binomtest(int((abs(x) > 3.5).sum()), x.size, 2 * stats.norm.sf(3.5)).pvalue > 1e-3
    for y in (x, x * x - 1):
        correlation = np.fft.irfft(abs(np.fft.rfft(y)) ** 2)
        assert abs(correlation[1:]).max() / correlation[0] < 6 / np.sqrt(x.size)


def test_normal_is_shifted_and_scaled_and_differentiable():
    mean, std = (ag.Tensor(x, requires_grad=True) for x in ([-3.0, 5.0], [0.5, 2.0]))
    x = ag.normal(mean, std, size=(2000, 2))
    noise = ((x - mean) / std).numpy()
    assert stats.kstest(noise.ravel(), "norm").pvalue > 1e-3
    x.sum().backward()
    assert_allclose([mean.grad.numpy(), std.grad.numpy()], [[2000, 2000], noise.sum(0)])


def test_integers_and_permutations_are_uniform():
    assert_frequencies(ag.randint(-2, 5, (5000,)) + 2, np.ones(7))
    orders = list(itertools.permutations(range(3)))
    assert_frequencies([orders.index((*ag.randperm(3).tolist(),)) for _ in range(900)], np.ones(6))


def test_bernoulli_has_each_elements_chance():
    ones = ag.bernoulli(np.broadcast_to([0, 0.02, 0.7, 1], (5000, 4))).sum(0).astype(int).tolist()
    assert (ones[0], ones[3]) == (0, 5000)
    assert (
        min(stats.binomtest(k, 5000, p).pvalue for k, p in [(ones[1], 0.02), (ones[2], 0.7)]) > 1e-3
    )
    assert ag.bernoulli(np.zeros(3), 1.0).tolist() == [1, 1, 1]


@pytest.mark.parametrize("scale", [1, 4e307, 1e-320])
def test_multinomial_follows_each_rows_weights(scale):
    assert_frequencies(ag.multinomial(WEIGHTS * scale, 5000, replacement=True), WEIGHTS)
    rows = np.broadcast_to([WEIGHTS, WEIGHTS[::-1]], (5000, 2, 5)) * scale
    drawn = ag.multinomial(rows, 1)
    assert_frequencies(drawn[:, 0], WEIGHTS)
    assert_frequencies(drawn[:, 1], WEIGHTS[::-1])


def test_without_replacement_each_draw_is_from_those_that_are_left():
    first, second = ag.multinomial(np.tile(WEIGHTS, (10_000, 1)), 2).numpy().T
    p = WEIGHTS / WEIGHTS.sum()
    assert_frequencies(5 * first + second, (np.outer(p / (1 - p), p) * (1 - np.eye(5))).ravel())


@pytest.mark.parametrize(
    "call",
    [
        lambda m, x: m.randn(2, 3),
        lambda m, x: m.randn(()),
        lambda m, x: m.rand(size=[0, 3]),
        lambda m, x: m.rand(2, requires_grad=True),
        lambda m, x: m.randn_like(x),
        lambda m, x: m.normal(x, 0.1),
        lambda m, x: m.normal(1.0, x),
        lambda m, x: m.normal(2, 3, size=(1, 4)),
        lambda m, x: m.randint(3, (2,)),
        lambda m, x: m.randint(3, size=(2,)),
        lambda m, x: m.randint(high=3, size=()),
        lambda m, x: m.randperm(0),
        lambda m, x: m.bernoulli(x),
        lambda m, x: m.multinomial(x, 2),
        lambda m, x: m.multinomial(x[0], 9, True),
    ],
)
def test_calls_shapes_and_dtypes_are_pytorchs(call, torch):
    x = np.full((2, 3), 0.5)
    ours, theirs = call(ag, ag.Tensor(x)), call(torch, torch.tensor(x))
    assert (ours.shape, ours.requires_grad) == (theirs.shape, theirs.requires_grad)
    assert f"torch.{ours.dtype}" == str(theirs.dtype)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: ag.randn(2.5), TypeError, "integers"),
        (lambda: ag.randn(np.zeros(3)), TypeError, "randn_like"),
        (lambda: ag.rand(2, -1), ag.ShapeError, "negative"),
        (lambda: ag.randn_like([1, 2]), TypeError, "not int64"),
        (lambda: ag.normal(0, -1.0, (2,)), ValueError, "got -1.0"),
        (lambda: ag.normal(0, [1, np.nan]), ValueError, "got nan"),
        (lambda: ag.normal(np.zeros((2, 3)), size=(3,)), ag.ShapeError, r"\(2, 3\)"),
        (lambda: ag.randint(0, 5), TypeError, "needs a size"),
        (lambda: ag.randint(5, 5, (1,)), ValueError, "low < high"),
        (lambda: ag.randperm(300, dtype=np.uint8), ValueError, "0 to 255"),
        (lambda: ag.randint(5000, (1,), dtype=np.float16), ValueError, "to 2048"),
        (lambda: ag.bernoulli([0.5, 1.5]), ValueError, "got 1.5"),
        (lambda: ag.multinomial([2.0, -1.0], 1), ValueError, "softmax of logits, but got -1.0"),
        (lambda: ag.multinomial([2.0, np.inf], 1), ValueError, "got inf"),
        (lambda: ag.multinomial([[1, 1], [0, 0]], 1), ValueError, "one has 0"),
        (lambda: ag.multinomial([1, 0, 0], 2), ValueError, "replacement=True"),
        (lambda: ag.multinomial([1, 1], 3), ValueError, "3 of 2"),
    ],
)
def test_bad_arguments_are_refused(call, error, words):
    with pytest.raises(error, match=words):
        call()


@every_sampler
def test_the_seed_decides_also_when_compiled(sample):
    def run(function):
        ag.manual_seed(3)
        return [tuple(function().tolist()) for _ in range(6)]

    plain = run(sample)
    assert len(set(plain)) == 6
    assert run(sample) == plain
    assert_allclose(run(ag.compile(sample)), plain)


@every_sampler
def test_each_item_under_vmap_has_its_own_draw_in_one_call(sample):
    calls = []
    items = ag.vmap(ag.vmap(lambda x: calls.append(x) or sample()))(np.zeros((2, 3)))
    assert len({tuple(row) for row in items.reshape(6, -1)}) == 6
    assert len(calls) == 1


def test_under_vmap_each_item_has_its_own_parameters():
    def sample(p):
        return ag.multinomial(p, 1), ag.bernoulli(p), ag.normal(p, 0 * p), ag.multinomial(p + 1, 3)

    index, ones, same, order = ag.vmap(sample)(np.eye(3))
    assert_array_equal(index[:, 0], range(3))
    assert_array_equal([ones, same], [np.eye(3)] * 2)
    assert_array_equal(np.sort(order), [range(3)] * 3)


class Noisy(nn.Module):
    def __init__(self):
        self.layer = nn.Linear(3, 3)

    def forward(self, x):
        h = self.layer(x)
        z = ag.normal(h, ag.sigmoid(h)) * ag.bernoulli(ag.sigmoid(h)) + ag.rand_like(h)
        return z * ag.multinomial(F.softmax(h, -1), 1) + ag.randint(3, (3,)) * ag.randperm(3)


X = np.random.default_rng(0).normal(size=(8, 3)).astype(np.float32)


def training_step(decorate):
    ag.manual_seed(0)
    model = Noisy()
    optimizer = optim.SGD(model.parameters(), 0.01)

    @decorate
    def step(x):
        optimizer.zero_grad()
        (loss := (model(x) ** 2).mean()).backward()
        optimizer.step()
        return loss

    return step, model


def test_a_replayed_step_is_one_plan_and_draws_as_the_plain_one():
    step, _ = training_step(lambda f: f)
    expected = [step(X).item() for _ in range(8)]
    step, model = training_step(ag.compile)
    with watching() as calls:
        assert_allclose([step(X).item() for _ in range(8)], expected, 1e-5)
    assert calls[-1].is_replayed
    assert calls[-1].is_whole

    before = model.layer.weight.numpy()
    with pytest.raises(ValueError, match="but got nan"):
        step(X * np.nan)
    assert_array_equal(model.layer.weight.numpy(), before)
    assert model.layer.weight.grad.numpy().shape == (3, 3)
    assert np.isfinite(step(X).item())


def test_a_step_that_gathers_and_scatters_by_its_draws_is_replayed():
    weight = nn.Parameter(np.ones(3))

    def step(x):
        log_p = F.log_softmax(x * weight)
        actions = ag.multinomial(log_p.exp(), 1)
        others = log_p.copy()
        np.put_along_axis(others, actions, 0, 1)
        weight.grad = None
        (np.take_along_axis(log_p, actions, 1) * others).sum().backward()
        return weight.grad

    def slopes(function):
        ag.manual_seed(0)
        return [function(X).numpy() for _ in range(8)]

    with watching() as calls:
        assert_allclose(slopes(ag.compile(step)), slopes(step), 1e-4)
    assert calls[-1].is_replayed


def test_checkpoint_and_gradcheck_see_the_same_draws_again():
    model, grads = Noisy(), []
    for call in (model, ag.checkpoint(model)):
        ag.manual_seed(1)
        grads.append(ag.gradients(call(X) ** 2, model.layer.weight).numpy())
    assert_array_equal(*grads)
    assert ag.gradcheck(model, (X,))


def test_a_resumed_fit_draws_what_an_unbroken_one_does(tmp_path):
    def train(epochs, seed, **settings):
        ag.manual_seed(seed)
        model = Noisy()
        optimizer = optim.SGD(model.parameters(), 0.01)
        ag.fit(model, optimizer, F.mse_loss, (X, X), epochs=epochs, **settings)
        return model.layer.weight.numpy()

    train(2, 0, checkpoint=tmp_path / "run")
    assert_array_equal(train(4, 1, checkpoint=tmp_path / "run", resume=True), train(4, 0))
