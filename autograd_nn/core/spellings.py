"""What a PyTorch user types, and how it is written here. Errors and the manual quote this table."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator
from typing import NoReturn

import numpy as np

_TABLE = """
# Shapes
x.size()                     | x.shape
x.size(0)                    | x.shape[0]
x.numel()                    | x.size
x.ndimension()               | x.ndim
x.dim()                      | x.ndim
x.nelement()                 | x.size
x.view(2, -1)                | x.reshape(2, -1)
x.view_as(y)                 | x.reshape(y.shape)
x.reshape_as(y)              | x.reshape(y.shape)
x.flatten(1)                 | x.reshape(len(x), -1)
x.flatten(start_dim=2)       | x.reshape(*x.shape[:2], -1)
x.unflatten(-1, (2, 2))      | x.reshape(*x.shape[:-1], 2, 2)
x.unsqueeze(1)               | np.expand_dims(x, 1)
x.transpose(0, 1)            | x.swapaxes(0, 1)
x.permute(2, 0, 1)           | x.transpose(2, 0, 1)
x.swapdims(0, 1)             | x.swapaxes(0, 1)
x.movedim(0, -1)             | np.moveaxis(x, 0, -1)
x[0].t()                     | x[0].T
x.contiguous()               | x
x.expand(5, -1, -1, -1)      | np.broadcast_to(x, (5, *x.shape))
x.expand_as(y)               | np.broadcast_to(x, y.shape)
x.repeat(2, 1, 1)            | np.tile(x, (2, 1, 1))
x.tile(2, 1)                 | np.tile(x, (2, 1))
x.repeat_interleave(2, 1)    | x.repeat(2, axis=1)
x.flip(0)                    | np.flip(x, 0)
x.roll(1, 0)                 | np.roll(x, 1, 0)
x.chunk(2, -1)               | np.split(x, 2, -1)
x.split(2, 1)                | np.split(x, range(2, x.shape[1], 2), 1)
x.unbind(1)                  | tuple(np.moveaxis(x, 1, 0))
x.unfold(2, 2, 1)            | np.lib.stride_tricks.sliding_window_view(x, 2, 2)
torch.cat([x, y], 1)         | np.concatenate([x, y], 1)
torch.stack([x, y], 1)       | np.stack([x, y], 1)
# Picking
x.gather(1, index)           | np.take_along_axis(x, index, 1)
x.scatter_(1, index, 1.0)    | np.put_along_axis(x, index, 1.0, 1)
x.scatter(1, index, 1.0)     | z = x.copy(); np.put_along_axis(z, index, 1.0, 1)
x.take_along_dim(index, 1)   | np.take_along_axis(x, index, 1)
x.index_select(0, rows)      | x.take(rows, 0)
x.index_add_(0, rows, y)     | np.add.at(x, rows, y)
x.narrow(1, 1, 2)            | x[:, 1:3]
x.masked_select(mask)        | x[mask]
x.masked_fill(mask, -1.0)    | np.where(mask, -1.0, x)
x.masked_fill_(mask, -1.0)   | x[mask] = -1.0
x.where(mask, y)             | np.where(mask, x, y)
x.tril()                     | np.tril(x)
x.triu(1)                    | np.triu(x, 1)
x[0].diag()                  | np.diag(x[0])
x.nonzero()                  | np.argwhere(x)
# Reducing and sorting
x.sum(dim=1, keepdim=True)   | x.sum(axis=1, keepdims=True)
x.max(dim=1)                 | x.max(axis=1), x.argmax(axis=1)
x.min(dim=1)                 | x.min(axis=1), x.argmin(axis=1)
x.max(1).values              | x.max(axis=1)
x.max(1).indices             | x.argmax(axis=1)
x.max(y)                     | np.maximum(x, y)
x.min(y)                     | np.minimum(x, y)
x.amax(1)                    | x.max(axis=1)
x.amin(1)                    | x.min(axis=1)
x.var(1)                     | x.var(axis=1, ddof=1)
x.var(1, unbiased=False)     | x.var(axis=1)
x.std(1)                     | x.std(axis=1, ddof=1)
x.std(1, unbiased=False)     | x.std(axis=1)
x.median()                   | np.quantile(x, 0.5, method="lower")
x.norm(dim=1)                | np.linalg.norm(x, axis=1)
x.count_nonzero()            | np.count_nonzero(x)
x.logsumexp(1)               | ag.logsumexp(x, 1)
x.softmax(1)                 | F.softmax(x, 1)
x.log_softmax(1)             | F.log_softmax(x, 1)
x.sort()                     | np.sort(x), np.argsort(x)
x.argsort(descending=True)   | np.argsort(x)[..., ::-1]
x.topk(2)                    | np.sort(x)[..., ::-1][..., :2], np.argsort(x)[..., ::-1][..., :2]
x.unique()                   | np.unique(x)
# Arithmetic
x.add(y)                     | x + y
x.sub(y)                     | x - y
x.mul(y)                     | x * y
x.div(y)                     | x / y
x.matmul(y.mT)               | x @ y.mT
x.bmm(y.mT)                  | x @ y.mT
x[0].mm(y[0].T)              | x[0] @ y[0].T
x.clamp(min=0.5, max=0.7)    | x.clip(min=0.5, max=0.7)
x.clamp_min(0.5)             | x.clip(min=0.5)
x.clamp_max(0.5)             | x.clip(max=0.5)
x.maximum(y)                 | np.maximum(x, y)
x.minimum(y)                 | np.minimum(x, y)
x.lerp(y, 0.25)              | x + 0.25 * (y - x)
x.nan_to_num()               | np.nan_to_num(x)
x.logical_and(y)             | np.logical_and(x, y)
x.logical_or(y)              | np.logical_or(x, y)
x.logical_not()              | np.logical_not(x)
x.eq(y)                      | x == y
x.ne(y)                      | x != y
x.lt(y)                      | x < y
x.le(y)                      | x <= y
x.gt(y)                      | x > y
x.ge(y)                      | x >= y
x.equal(y)                   | np.array_equal(x, y)
x.allclose(y)                | np.allclose(x, y)
# Editing in place
x.add_(y)                    | x += y
x.sub_(y)                    | x -= y
x.mul_(y)                    | x *= y
x.div_(y)                    | x /= y
x.copy_(y)                   | x[...] = y
x.zero_()                    | x.fill(0)
x.fill_(1)                   | x.fill(1)
x.clamp_(0.5, 0.7)           | x[...] = x.clip(0.5, 0.7)
x.relu_()                    | x[...] = x.relu()
x.exp_()                     | x[...] = x.exp()
x.sqrt_()                    | x[...] = x.sqrt()
x.pow_(2)                    | x **= 2
x.normal_(0, 0.02)           | nn.init.normal_(x, 0, 0.02)
x.uniform_(-1, 1)            | nn.init.uniform_(x, -1, 1)
# Making and converting
torch.tensor([1, 2])         | ag.Tensor([1, 2])
torch.from_numpy(np.ones(3)) | ag.Tensor(np.ones(3))
torch.Tensor(3, 4).zero_()   | ag.Tensor(np.zeros((3, 4), np.float32))
torch.zeros(3, 4)            | ag.Tensor(np.zeros((3, 4), np.float32))
torch.ones(3, 4)             | ag.Tensor(np.ones((3, 4), np.float32))
torch.arange(3)              | ag.Tensor(np.arange(3))
torch.zeros_like(x)          | np.zeros_like(x)
torch.ones_like(x)           | np.ones_like(x)
x.new_zeros(3, 4)            | np.zeros_like(x, shape=(3, 4))
x.new_ones(3, 4)             | np.ones_like(x, shape=(3, 4))
x.new_full((3, 4), 2)        | np.full_like(x, 2, shape=(3, 4))
x.new_tensor([1, 2])         | ag.Tensor([1, 2], dtype=x.dtype)
x[0].multinomial(2)          | ag.multinomial(x[0], 2)
x.bernoulli()                | ag.bernoulli(x)
x.clone()                    | x.copy()
x.grad_fn is None            | x.is_leaf
x.float()                    | x.astype(np.float32)
x.double()                   | x.astype(np.float64)
x.half()                     | x.astype(np.float16)
x.long()                     | x.astype(np.int64)
x.int()                      | x.astype(np.int32)
x.bool()                     | x.astype(bool)
x.type(torch.float32)        | x.astype(np.float32)
x.type_as(y)                 | x.astype(y.dtype)
x.to(torch.float32)          | x.astype(np.float32)
x.to(x.device)               | x
x.cpu()                      | x
x.cuda()                     | x
model.float()                | model.astype(np.float32)
model.double()               | model.astype(np.float64)
model.half()                 | model.astype(np.float16)
model.to(torch.float64)      | model.astype(np.float64)
model.to("cpu")              | model
model.cpu()                  | model
model.cuda()                 | model
"""

# By heading, pairs of PyTorch's spelling and ours.
SPELLINGS = {
    title: [tuple(map(str.strip, line.split("|"))) for line in lines]
    for title, *lines in map(str.splitlines, _TABLE.split("\n# ")[1:])
}
_ROWS = [row for rows in SPELLINGS.values() for row in rows]


def advice(pattern: str) -> str:
    """A sentence for each row that has this pattern on PyTorch's side."""
    rows = [row for row in _ROWS if re.search(pattern, row[0])]
    return " ".join(f"For PyTorch's `{theirs}`, write `{ours}`." for theirs, ours in rows)


def use_of(name: str, owner: str = "x") -> str:
    """The pattern of the rows about this attribute of `x`, `model` or `torch`."""
    return rf"^{owner}\b.*\.{re.escape(name)}\b"


def for_function(name: str) -> str:
    """Advice on `torch.name`, if there is any."""
    is_numpys = isinstance(vars(np).get(name), np.ufunc | type(np.sum))
    return advice(use_of(name, "torch")) or f"NumPy's `np.{name}` takes Tensors." * is_numpys


class Missing:
    """An attribute that only PyTorch has. `hasattr` does not find it, and its error has advice.

    Unlike `__getattr__`, it slows no other attribute down.
    """

    def __init__(self, name: str, owner: str) -> None:
        self._name, self._owner = name, owner

    def __get__(self, instance: object, kind: type) -> NoReturn:
        found = advice(use_of(self._name, self._owner))
        # Given a name, Python would add a guess of its own.
        raise AttributeError(f"{kind.__name__} has no attribute {self._name!r}. {found}", name=None)


def explain_missing(kind: type, owner: str) -> None:
    """Give a class a `Missing` for each attribute of `owner` in the table that it lacks."""
    for name in set(_attributes_of(owner)) - set(dir(kind)):
        setattr(kind, name, Missing(name, owner))


def _attributes_of(owner: str) -> Iterator[str]:
    for theirs, _ in _ROWS:
        if re.match(rf"{owner}\b", theirs):
            yield from re.findall(r"(?<!torch)\.([a-z]\w*)", theirs)


def present(instance: object) -> list[str]:
    """As a `__dir__`: the names for which `Missing` does not stand."""
    spaces = [*map(vars, type(instance).__mro__[::-1]), getattr(instance, "__dict__", {})]
    members = {name: member for space in spaces for name, member in space.items()}
    return [name for name, member in members.items() if type(member) is not Missing]


_KEYWORDS = ("dim", "keepdim", "unbiased", "descending", "start_dim", "end_dim", "dim0", "dim1")


def refuse_pytorchs_arguments(name: str, args: tuple, keywords: Container[str]) -> None:
    """For a method that has raised a TypeError: raise a better one if the call was PyTorch's."""
    found = [f"{word}=" for word in _KEYWORDS if word in keywords]
    found += [f"{x} by position" for x in args if type(x) is bool]
    found += ["a second array" for x in args if name in ("max", "min") and hasattr(x, "shape")]
    if found:
        raise TypeError(
            f"{name}() takes NumPy's arguments, such as axis= for dim= and keepdims= for keepdim=, "
            f"but got {' and '.join(found)}. {advice(use_of(name))}".strip()
        ) from None
