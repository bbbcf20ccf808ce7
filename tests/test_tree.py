import collections
import dataclasses

import pytest

import autograd_nn as ag
from autograd_nn import tree

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(frozen=True, slots=True)
class Line:
    slope: float
    offsets: list


NESTED = {"a": Pair(1, None), "b": collections.OrderedDict(c=Line(2, [3, (4,)]))}


def test_leaves_are_found_named_and_replaced_in_containers_of_the_same_types():
    assert tree.leaves(NESTED) == [1, 2, 3, 4]
    assert list(tree.named_leaves(NESTED, "p"))[2] == ("p['b']['c'].offsets[0]", 3)
    rebuilt = tree.rebuild(NESTED, "wxyz")
    assert rebuilt == {"a": Pair("w", None), "b": {"c": Line("x", ["y", ("z",)])}}
    assert (type(rebuilt["a"]), type(rebuilt["b"])) == (Pair, collections.OrderedDict)
    assert tree.leaves(NESTED, lambda x: type(x) is list) == [1, 2, [3, (4,)]]


def test_a_prefix_spreads_over_the_leaves_below_it():
    assert tree.broadcast_prefix({"b": None, "a": 0}, NESTED, "axes") == [0, None, None, None]
    with pytest.raises(ValueError, match=r"axes\['a'\] is a list of length 1"):
        tree.broadcast_prefix({"a": [0], "b": 0}, NESTED, "axes")


def test_a_gradient_by_a_dataclass_is_one():
    found = ag.grad(lambda line: line.slope * 3 + line.offsets[0] ** 2)(Line(1.0, [2.0]))
    assert found == Line(3.0, [4.0])
