"""Multi-head attention."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from autograd_nn.core import Tensor
from autograd_nn.nn import functional as F
from autograd_nn.nn import init
from autograd_nn.nn.arguments import probability, whole_number
from autograd_nn.nn.dense import Linear
from autograd_nn.nn.functional.multihead import head_size
from autograd_nn.nn.module import Module
from autograd_nn.nn.parameter import Parameter
from autograd_nn.protocols import ArrayLike


class MultiheadAttention(Module):
    """Project the query, key and value, attend in `num_heads` heads, join them and project again.

    Each head gives softmax(q @ k.mT / sqrt(embed_dim / num_heads) + mask) @ v. `kdim` and `vdim`
    are the widths of the key and the value. `add_bias_kv` adds a learned key and value to every
    sequence, and `add_zero_attn` a pair of zeros.

    >>> x = np.ones((2, 5, 8))
    >>> output, weights = MultiheadAttention(8, 4, batch_first=True)(x, x, x, is_causal=True)
    >>> output.shape, weights[0, 1].tolist()
    ((2, 5, 8), [0.5, 0.5, 0.0, 0.0, 0.0])
    """

    in_proj_weight: Parameter | None
    q_proj_weight: Parameter | None
    k_proj_weight: Parameter | None
    v_proj_weight: Parameter | None
    in_proj_bias: Parameter | None
    bias_k: Parameter | None
    bias_v: Parameter | None

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.head_dim = head_size(embed_dim, num_heads)
        self.embed_dim = embed_dim
        self.num_heads = num_heads
        self.kdim = embed_dim if kdim is None else whole_number("kdim", kdim)
        self.vdim = embed_dim if vdim is None else whole_number("vdim", vdim)
        self.dropout = probability("dropout", dropout)
        self.add_zero_attn = add_zero_attn
        self.batch_first = batch_first
        is_packed = self.kdim == self.vdim == embed_dim
        for name, is_there, shape, fill in (
            ("in_proj_weight", is_packed, (3 * embed_dim, embed_dim), init.xavier_uniform_),
            ("q_proj_weight", not is_packed, (embed_dim, embed_dim), init.xavier_uniform_),
            ("k_proj_weight", not is_packed, (embed_dim, self.kdim), init.xavier_uniform_),
            ("v_proj_weight", not is_packed, (embed_dim, self.vdim), init.xavier_uniform_),
            ("in_proj_bias", bias, (3 * embed_dim,), init.zeros_),
            ("bias_k", add_bias_kv, (1, 1, embed_dim), init.xavier_normal_),
            ("bias_v", add_bias_kv, (1, 1, embed_dim), init.xavier_normal_),
        ):
            self.register_parameter(name, None)
            if is_there:  # It lies in memory as `Linear` lays out its weight.
                setattr(self, name, fill(Parameter(np.zeros(shape, order="F"), dtype=dtype)))
        self.out_proj = Linear(embed_dim, embed_dim, bias, dtype=dtype)
        if self.out_proj.bias is not None:
            init.zeros_(self.out_proj.bias)

    def forward(
        self,
        query: ArrayLike,
        key: ArrayLike,
        value: ArrayLike,
        key_padding_mask: ArrayLike | None = None,
        need_weights: bool = True,
        attn_mask: ArrayLike | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The output, in the query's shape, and with `need_weights` the attention weights.

        The query is (L, N, embed_dim), the key (S, N, kdim) and the value (S, N, vdim); with
        `batch_first` N comes first, and it may be left out. The weights are (N, L, S), or
        (N, num_heads, L, S) unless they are averaged.

        A mask is True where a key is *hidden*, or holds floats to add to the scores.
        `key_padding_mask` is (N, S), and `attn_mask` (L, S) or (N * num_heads, L, S). `is_causal`
        hides the keys after each query, and needs no mask. A query that sees no key gets weights
        of 0.
        """
        return F.multi_head_attention_forward(
            query,
            key,
            value,
            self.embed_dim,
            self.num_heads,
            self.in_proj_weight,
            self.in_proj_bias,
            self.bias_k,
            self.bias_v,
            self.add_zero_attn,
            self.dropout,
            self.out_proj.weight,
            self.out_proj.bias,
            self.training,
            key_padding_mask,
            need_weights,
            attn_mask,
            self.in_proj_weight is None,
            self.q_proj_weight,
            self.k_proj_weight,
            self.v_proj_weight,
            average_attn_weights=average_attn_weights,
            is_causal=is_causal,
            batch_first=self.batch_first,
        )

    def extra_repr(self) -> str:
        return f"{self.embed_dim}, {self.num_heads}" + ", batch_first=True" * self.batch_first
