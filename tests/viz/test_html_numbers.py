"""Every number and sum of the page, against the engine's, on random programs."""

import math
import re
from decimal import Decimal
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autograd_nn.core import value_of
from autograd_nn.core.mode import Interceptor, intercept
from autograd_nn.core.node import ancestors
from autograd_nn.core.totals import unbroadcast
from autograd_nn.viz import draw
from tests.programs import programs
from tests.viz.graphs import leaf


class Engine(Interceptor):
    """What the engine itself computes for each node."""

    def __init__(self):
        self.calls, self.grads, self.shares = {}, {}, {}

    def forward(self, proceed, op, inputs, settings):
        arrays = [np.array(value_of(x)) for x in inputs]
        out = proceed(op, *inputs, **settings)
        self.calls[out.node] = [*arrays, np.array(value_of(out))]
        return out

    def backward(self, node, g, shares):
        self.grads[node] = np.array(g)
        pairs = zip(node.parents, shares, strict=True)
        self.shares[node] = [(x, np.array(unbroadcast(share, x))) for x, share in pairs if x]


def number(text):
    return float(re.sub(r"[()≈←‖∇]", "", text))


def last_place(text):
    return 10.0 ** Decimal(re.sub(r"[()≈←‖∇ ]", "", text)).as_tuple().exponent


def is_rounding_of(text, true):
    error = abs(number(text) - true)
    return error <= min(0.5001 * last_place(text), 0.006 * abs(true)) + 1e-13 * abs(true)


def shows(figure, array):
    """Whether a number, a matrix, a shape or a norm is true of an array."""
    if isinstance(figure, list):
        pairs = zip(figure, array.ravel().tolist(), strict=True)
        return all(is_rounding_of(*pair) for pair in pairs)
    if "‖∇‖" in figure:
        return is_rounding_of(figure, math.hypot(*array.ravel()))
    return figure == str(array.shape) or (array.size == 1 and is_rounding_of(figure, array.item()))


def without_shapes(figures):
    return [x for x in figures if isinstance(x, list) or "," not in x]


def assert_holds_as_written(line, combine):
    """The reader's own arithmetic on the printed numbers gives the printed result."""
    *operands, result = map(number, line["figures"])
    if " = " in line["text"]:
        assert combine(operands) == pytest.approx(result, rel=1e-11, abs=0), line
    else:
        noise = 1e-15 * max(map(abs, operands))
        assert combine(operands) == pytest.approx(result, rel=2e-5, abs=noise), line


ARITHMETIC = {
    "add": math.fsum,
    "subtract": lambda x: x[0] - x[1],
    "multiply": math.prod,
    "divide": lambda x: x[0] / x[1],
}


def check_page(visit, function, inputs):
    with intercept(engine := Engine()):
        y = function(*(leaves := list(map(leaf, inputs))))
        y.backward(retain_graph=True)
    nodes = [node for node in reversed(ancestors([y.node])) if node.op]
    page = visit(draw(y, max_nodes=1000))
    check_steps(page.evaluate("readAllSteps()"), engine, nodes)
    arrays = {node: engine.calls[node][-1] for node in nodes} | {x.node: x.numpy() for x in leaves}
    engine.grads |= {x.node: x.grad.numpy() for x in leaves if x.grad is not None}
    everything = list(reversed(ancestors([y.node])))
    check_overview(page.evaluate("readOverviewAndDetails()"), engine, everything, arrays)


def spans(text, arrays):
    """Whether a text is true of the first and the last of `arrays`, or else of them all."""
    first, *others = text.split(" … ")
    others = [f"‖∇‖ {x}" if "‖∇‖" in first else x for x in others]
    if not others:
        return all(shows(first, array) for array in arrays)
    is_between = all(any(shows(x, array) for array in arrays) for x in others[:-1])
    return shows(first, arrays[0]) and is_between and shows(others[-1], arrays[-1])


def assert_says(said, arrays, grads):
    assert all(spans(text, arrays) for text in said["values"]), said
    assert all(spans(text, grads) for text in said["gradients"]), said
    for key, own in ("elements", arrays), ("gradElements", grads):
        assert not said[key] or shows(said[key], own[0]), said


def check_overview(read, engine, nodes, arrays):
    def term(user, position):
        return engine.shares[user][sum(x is not None for x in user.parents[:position])][1]

    for link in read["links"]:
        uses = [(nodes[order], position) for order, position in link["uses"]]
        sources = [user.parents[position] for user, position in uses]
        if not uses:  # the output's
            assert_says(link, [arrays[nodes[-1]]], [engine.grads[nodes[-1]]])
        elif None not in sources:
            totals = dict.fromkeys(sources, 0)
            for source, use in zip(sources, uses, strict=True):
                totals[source] = totals[source] + term(*use)
            sources = sorted(sources, key=nodes.index) if sources[0].op else sources
            assert_says(link, [arrays[x] for x in sources], [totals[x] for x in sources])
    for node in read["nodes"]:
        own = [nodes[order] for order in node["orders"]]
        assert_says(node, [arrays[x] for x in own], [engine.grads[x] for x in own])

    assert sorted(panel["order"] for panel in read["details"]) == list(range(len(nodes)))
    for panel in read["details"]:
        node = nodes[panel["order"]]
        array, grad = arrays[node], engine.grads[node]
        assert panel["shape"] == str(array.shape) and shows(panel["gradient"], grad), panel
        if array.size == 1:
            assert shows(panel["value"], array), panel
        elif 0 < array.size <= 36:
            assert shows(panel["elements"], array) and shows(panel["gradElements"], grad), panel
        for caption, own in zip(panel["captions"], [array, grad], strict=False):
            low, high = re.search(r"from (\S+) to ([^,]+)", caption).groups()
            assert is_rounding_of(low, own.min()) and is_rounding_of(high, own.max()), caption
        if panel["total"]:
            assert shows(panel["total"]["figures"][-1], grad), panel
            if array.size == 1:
                assert_holds_as_written(panel["total"], math.fsum)


def check_steps(steps, engine, nodes):
    assert len(steps) == 2 * len(nodes)

    for node, step in zip(nodes, steps, strict=False):
        (line,), arrays = step["equation"], engine.calls[node]
        assert all(shows(*pair) for pair in zip(line["figures"], arrays, strict=True)), line
        assert all(shows(text, arrays[-1]) for text in step["values"]), step
        if (
            node.op.name in ARITHMETIC
            and all(x.size == 1 for x in arrays)
            and "→" not in line["text"]
        ):
            assert_holds_as_written(line, ARITHMETIC[node.op.name])

    uses = [parent for node in nodes for parent in node.parents]
    arrived = {}
    for node, step in zip(reversed(nodes), steps[len(nodes) :], strict=True):
        shares = engine.shares[node]
        assert shows(step["upstream"][0]["figures"][-1], engine.grads[node]), step
        for (parent, share), line in zip(shares, step["amount"], strict=True):
            arrived.setdefault(parent, []).append((f"from {node.op.name}", share))
            assert shows(line["figures"][-1], share), line
            if "×" in line["text"]:
                assert shows(line["figures"][0], engine.grads[node]), line
                assert_holds_as_written(line, math.prod)
        # An edge that forks, or leads into several inputs of one op, has the sum of their terms.
        sums = [
            share + sum(others)
            for parent, share in shares
            for count in range(4)
            for others in combinations(
                [x for _, x in arrived[parent][-8:] if x is not share], count
            )
        ]
        for text in step["gradients"]:
            assert any(shows(text, total) for total in sums), step

        shared = [parent for parent in dict(shares) if uses.count(parent) > 1]
        for parent, line in zip(shared, step["totals"], strict=True):
            ops, terms = map(list, zip(*arrived[parent], strict=True))
            count = uses.count(parent)
            start = "All" if len(terms) == count else f"So far {len(terms)} of the"
            assert line["heading"].startswith(f"{start} {count} terms")
            total = sum(terms)
            if len(terms) > 6:
                ops[:-5], terms[:-5] = [f"from {len(terms) - 5} uses"], [sum(terms[:-5])]
            assert line["ops"] == ops
            figures = without_shapes(line["figures"])
            expected = [*terms, total][1 if "…" in line["text"] else 0 :]
            if parent.size <= 36:
                assert len(figures) == len(terms) + (len(terms) > 1)
            # Terms that cancel leave rounding, which depends on the order of the sum.
            is_noise = np.any(abs(total) < 1e-9 * sum(map(abs, terms)))
            pairs = zip(figures, expected[:-1] if is_noise else expected, strict=False)
            assert all(shows(*pair) for pair in pairs), line
            if parent.size == 1 and len(terms) > 1:
                assert_holds_as_written(line, math.fsum)


SCALAR_STATEMENTS = st.sampled_from(
    ["{} + {}", "{} - {}", "{} * {}", "{} / (2 + np.cos({}))", "np.tanh({}) * 1.08", "{} + 1000"]
)
PLACES = st.integers(1, 3).map("v[-{}]".format)


@st.composite
def scalar_programs(draw):
    """A few statements on the latest values, in a loop that may be long enough to fold."""
    lines = draw(
        st.lists(
            st.builds(str.format, SCALAR_STATEMENTS, *[PLACES | st.just("v[0]")] * 2),
            min_size=2,
            max_size=4,
        )
    )
    return lines, draw(st.sampled_from([1, 2, 7]))


@settings(max_examples=settings().max_examples * 2 // 3)
@given(scalar_programs(), st.tuples(*[st.sampled_from([2.0, 0.1, -1 / 3, 1.299_99, 1e-7])] * 3))
def test_scalar_programs(tab, program, inputs):
    def function(*v):
        v = list(v)
        for line in program[0] * program[1]:
            v.append(eval(line, {"np": np, "v": v}))
            v[-1] = np.sin(v[-1]) if abs(v[-1]) > 1e6 else v[-1]
        return v[-1] + v[-2] * v[-3]

    tab.events.clear()
    check_page(tab, function, inputs)
    assert tab.events == []


@settings(max_examples=settings().max_examples // 4)
@given(programs(max_statements=4))
def test_array_programs(tab, program):
    tab.events.clear()
    check_page(tab, program.function, program.inputs)
    assert tab.events == []


@pytest.mark.parametrize("turns", [(1, 1, 2, 1, 1, 1), (6, 5, 4, 3, 2, 1)])
def test_a_loop_that_takes_its_leaves_in_any_order(visit, turns):
    def function(*v):
        h = v[0]
        for turn in turns:
            h = np.sin(h * v[turn]) + 1
        return h

    check_page(visit, function, np.linspace(0.5, 2, 7))
