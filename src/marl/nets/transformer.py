"""The Multi-Agent Transformer's encoder and decoder, over the agents of ``[N, A, width]``."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, scaled_dot_product_attention

from marl.nets.attention import ABSENT
from marl.nets.layers import Linear, initialise_orthogonally

FAINT = 0.01  # a first gain, with which attention and the policy start out even


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, copies: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key_value = Linear(width, width, copies), Linear(width, 2 * width, copies)
        self.out = Linear(width, width, copies)
        # Were ``out`` faint as well as the policy's head, neither would get a gradient for long.
        for layer, gain in ((self.query, FAINT), (self.key_value, 1), (self.out, 1)):
            initialise_orthogonally(layer, gain)

    def forward(self, asking: Tensor, asked: Tensor, seen: Tensor) -> Tensor:
        """``seen`` ``[N, 1 or A, A]`` bool: by who asks, whom it attends to."""
        parts = self.query(asking), *self.key_value(asked).chunk(2, -1)
        q, k, v = (x.unflatten(2, (self.heads, -1)).transpose(1, 2) for x in parts)
        mixed = scaled_dot_product_attention(q, k, v, (~seen[:, None]).to(q.dtype) * ABSENT)
        return self.out(mixed.transpose(1, 2).flatten(2))


class Block(nn.Module):
    """Attention and then a feed-forward layer, each added to its input and normalised."""

    def __init__(self, width: int, heads: int, copies: int) -> None:
        super().__init__()
        self.attention, self.attended = Attention(width, heads, copies), _norm(width, copies)
        self.dense = nn.Sequential(
            Linear(width, width, copies), nn.GELU(), Linear(width, width, copies)
        )
        self.done = _norm(width, copies)
        initialise_orthogonally(self.dense, FAINT)

    def forward(self, asking: Tensor, asked: Tensor, seen: Tensor) -> Tensor:
        x = self.attended(asking + self.attention(asking, asked, seen))
        return self.done(x + self.dense(x))


class TeamEncoder(nn.Module):
    """Each agent's embedding attends to those of the living. The dead come out as zero."""

    def __init__(self, width: int, heads: int, n_blocks: int, copies: int) -> None:
        super().__init__()
        self.norm = _norm(width, copies)
        self.blocks = nn.ModuleList(Block(width, heads, copies) for _ in range(n_blocks))

    def forward(self, embeddings: Tensor, alive: Tensor) -> Tensor:
        x = self.norm(embeddings)
        for block in self.blocks:
            x = block(x, x, alive[:, None])
        return x * alive[..., None]


class DecoderBlock(nn.Module):
    """The actions attend to each other, and then the encoded agents to them."""

    def __init__(self, width: int, heads: int, copies: int) -> None:
        super().__init__()
        self.attention, self.attended = Attention(width, heads, copies), _norm(width, copies)
        self.cross = Block(width, heads, copies)

    def forward(self, x: Tensor, encoded: Tensor, seen: Tensor) -> Tensor:
        return self.cross(encoded, self.attended(x + self.attention(x, x, seen)), seen)


class ActionDecoder(nn.Module):
    """Agent i's outputs, from the encoded team and the actions of the agents before i."""

    def __init__(
        self, width: int, heads: int, n_blocks: int, copies: int, action_width: int, n_outputs: int
    ) -> None:
        super().__init__()
        self.embed = nn.Sequential(
            Linear(action_width, width, copies), nn.GELU(), _norm(width, copies)
        )
        self.blocks = nn.ModuleList(DecoderBlock(width, heads, copies) for _ in range(n_blocks))
        last = Linear(width, n_outputs, copies)
        self.head = nn.Sequential(
            Linear(width, width, copies), nn.GELU(), _norm(width, copies), last
        )
        initialise_orthogonally(self.head, FAINT)

    def forward(self, encoded: Tensor, actions: Tensor, acts: Tensor) -> Tensor:
        """``actions`` ``[N, A, action_width]`` count where ``acts`` ``[N, A]``.

        Place i holds the action of agent i - 1. The first holds zeros, and all can see it.
        """
        x = self.embed(pad((actions * acts[..., None])[:, :-1], (0, 0, 1, 0)))
        filled = pad(acts[:, :-1].to(x.dtype), (1, 0), value=1.0) > 0
        places = torch.arange(int(x.shape[1]), device=x.device)
        seen = filled[:, None] & (places <= places[:, None])
        for block in self.blocks:
            x = block(x, encoded, seen)
        return self.head(x)


def _norm(width: int, copies: int) -> nn.Module:
    """Agents that share nothing must not share its weights."""
    return nn.LayerNorm(width, elementwise_affine=copies == 1)
