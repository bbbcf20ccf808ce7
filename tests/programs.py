"""A Hypothesis strategy of random NumPy programs.

A program is a list of statements on named variables. They reuse earlier values, broadcast, index,
take views and edit in place, and the same source runs on arrays and on Tensors. Values stay
moderate and functions smooth, so that finite differences can judge the gradients.
"""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from tests.ops.rows import indices, several, shapes

UNARY = (
    "np.sin({})",
    "np.tanh({})",
    "-{}",
    "np.exp(np.cos({}))",
    "np.sqrt(1 + {0} * {0})",
    "np.log(2 + np.sin({}))",
    "np.tanh({}) ** 3",
    "0.5 * {} + 1",
)
BINARY = ("{} + {}", "{} - {}", "{} * np.sin({})", "np.tanh({}) * {}", "{} / (2 + np.cos({}))")
VIEWS = ("{}.T", "{}[::-1]", "{}[None]", "{}[..., :1]", "np.swapaxes({}, 0, -1)")
EDITS = ("{} = {}", "{} += {}", "{} -= {}", "{} *= np.cos({})")
MAX_SIZE, MAX_DIMS = 64, 4


@dataclass
class Program:
    """`function(*inputs)` gives one number, and edits none of its arguments."""

    source: str
    inputs: tuple
    constants: dict

    def __post_init__(self):
        namespace = {"np": np, **self.constants}
        exec(self.source, namespace)
        self.function = namespace["program"]

    def __repr__(self):
        return f"\n{self.source}\ninputs = {self.inputs}\nconstants = {self.constants}"


class Writer:
    """Runs each statement on arrays as it is written, so that the next can be made to fit."""

    def __init__(self, draw, inputs):
        self.draw = draw
        self.values = {f"x{i}": x for i, x in enumerate(inputs)}
        self.constants = {}
        self.lines = []
        self.editable = []

    def run(self, line):
        exec(line, {"np": np, **self.constants}, self.values)
        self.lines.append(line)

    def define(self, expression, editable=True):
        name = f"v{len(self.values)}"
        self.run(f"{name} = {expression}")
        if editable and self.values[name].ndim:
            self.editable.append(name)
        return name

    def constant(self, value):
        name = f"c{len(self.constants)}"
        self.constants[name] = value
        return name

    def choose(self, choices):
        return self.draw(st.sampled_from(choices))

    def variable(self, fits=lambda x: True):
        """The name of a value that fits, the newest being the likeliest. None if there is none."""
        names = [name for name, x in reversed(self.values.items()) if fits(x)]
        return self.choose(names) if names else None

    def partner(self, name):
        shape = self.values[name].shape
        return self.variable(lambda x: is_small(joint_shape(x.shape, shape)))

    def unary(self):
        self.define(self.choose(UNARY).format(self.variable()))

    def binary(self):
        a = self.variable()
        self.define(self.choose(BINARY).format(a, self.partner(a) or a))

    def select(self):
        a = self.variable()
        mask = self.constant(self.draw(hnp.arrays(bool, self.values[a].shape)))
        # NumPy's `where` alone gives 0-d arrays, not scalars; the product evens that out.
        self.define(f"1 * np.where({mask}, {a}, {self.partner(a) or a})")

    def reduce(self):
        a = self.variable()
        axis = self.choose([None, *range(self.values[a].ndim)])
        keepdims = self.draw(st.booleans())
        self.define(f"{a}.{self.choose(['sum', 'mean'])}({axis}, keepdims={keepdims})")

    def contract(self):
        a = self.variable(lambda x: x.ndim in (1, 2))
        b = self.variable(lambda x: x.ndim in (1, 2) and len(x) == self.values[a].shape[-1])
        self.define(f"np.tanh({a}) @ np.sin({b or a + '.T'}) / 2")

    def join(self):
        if a := self.variable(lambda x: is_small((2, *x.shape))):
            b = self.variable(lambda x: x.shape == self.values[a].shape)
            self.define(f"np.stack([{a}, {b}], axis={self.choose([0, -1])})")

    def view(self):
        if a := self.variable(lambda x: 0 < x.ndim < MAX_DIMS):
            self.define(self.choose(VIEWS).format(a), editable=a in self.editable)

    def index(self):
        a = self.variable(lambda x: x.ndim)
        x = self.values[a]
        index = self.draw(indices(x))
        if x[index].size and is_small(x[index].shape):
            # A 0-d array would be a view where every other value without axes is a number.
            factor = "" if x[index].ndim else "1 * "
            self.define(f"{factor}{a}[{self.constant(index)}]", editable=a in self.editable)

    def edit(self):
        if not self.editable:
            self.define(f"{self.variable(lambda x: x.ndim)}.copy()")
        target = place = self.choose(self.editable[::-1])
        shape, edit = self.values[target].shape, self.choose(EDITS)
        if edit == EDITS[0] or self.draw(st.booleans()):
            index = self.draw(indices(self.values[target]))
            place, shape = f"{target}[{self.constant(index)}]", self.values[target][index].shape
        source = self.variable(lambda x: joint_shape(x.shape, shape) == shape)
        # The product is a copy: NumPy leaves some overlapping assignments undefined.
        self.run(edit.format(place, f"0.9 * {source}" if source else "0.5"))

    def total(self):
        """Every value counts, as it is at the end, and no two elements count the same."""
        rng = np.random.default_rng(0)
        terms = [
            f"np.sum(np.sin({name}) * {self.constant(rng.uniform(0.5, 1.5, x.shape))})"
            for name, x in self.values.items()
        ]
        return " + ".join(terms)


def joint_shape(a, b):
    try:
        return np.broadcast_shapes(a, b)
    except ValueError:
        return None


def is_small(shape):
    return shape is not None and len(shape) <= MAX_DIMS and np.prod(shape) <= MAX_SIZE


STATEMENTS = (
    *(Writer.binary, Writer.edit, Writer.view, Writer.index, Writer.unary, Writer.edit),
    *(Writer.reduce, Writer.select, Writer.contract, Writer.join),
)


@st.composite
def programs(draw, max_statements=12):
    """Values have `.function`, `.inputs` (a tuple of float64 arrays) and `.source`."""
    first = draw(shapes(min_dims=1, max_dims=2, min_side=2))
    others = draw(st.lists(hnp.broadcastable_shapes(first, max_dims=3, max_side=3), max_size=2))
    inputs = tuple(draw(several([first, *others])))
    writer = Writer(draw, inputs)
    arguments = ", ".join(writer.values)
    for statement in draw(
        st.lists(st.sampled_from(STATEMENTS), min_size=4, max_size=max_statements)
    ):
        statement(writer)
    body = "\n    ".join([*writer.lines, f"return {writer.total()}"])
    return Program(f"def program({arguments}):\n    {body}", inputs, writer.constants)
