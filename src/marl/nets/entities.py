"""An agent over lists of entities, whose weights don't depend on the lists' lengths.

After UPDeT (https://arxiv.org/abs/2101.08001) and HPN (https://arxiv.org/abs/2203.05285).
E counts the rows of all L lists, K those that are targets, and D is ``entity_dim``.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from marl.core.errors import SettingError
from marl.core.settings import setting
from marl.nets.agents import Agent, AgentContext, AgentOutput, AgentSizes, RNNAgent, RNNSettings
from marl.nets.attention import attend_by_products
from marl.nets.encoders import PerAgent
from marl.nets.entity_columns import EntityColumns, EntitySizes
from marl.nets.layers import Linear, initialise_orthogonally
from marl.ops.masked import on_real_rows


@dataclass(frozen=True)
class EntitySettings(RNNSettings):
    entity_dim: int = setting(32, "Features of each entity.", at_least=1, at_most=4096)
    entity_layers: int = setting(
        1, "Rounds of self-attention among the entities; 0 only pools them.", at_least=0, at_most=64
    )
    entity_heads: int = setting(1, "Heads of that attention.", at_least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.entity_dim % self.entity_heads:
            problem = "entity_dim must be a multiple of entity_heads."
            raise SettingError("entity_heads", problem, also=["entity_dim"])
        if self.entity_heads > 1 and not self.entity_layers:
            problem = "with entity_layers=0 there is no attention to have several heads."
            raise SettingError("entity_heads", problem, also=["entity_layers"])


class EntityAttention(nn.Module):
    """``[B, T, ..., n_inputs]`` to ``[B, T, ..., L + K, D]``: the summaries, then the targets.

        e_j = relu(W_list row_j + W own)
        e_j ← relu(e_j + Σ_k softmax_k(q_j · k_k / √d) v_k)       in each round
        summary = Σ_j e_j / (1 + n)

    j and k run over the rows that are not padding, whose e is 0. With n of them in a list, the
    1 lets its summary tell few from many, and keeps it bounded in a larger team.
    """

    def __init__(self, settings: EntitySettings, columns: EntityColumns) -> None:
        super().__init__()
        self.columns, self.heads, size = columns, settings.entity_heads, settings.entity_dim
        marked = columns.targets if columns.last_target else None
        self.embed = nn.ModuleList(
            Linear(rows.size + (i == marked), size) for i, rows in enumerate(columns.lists)
        )
        self.embed_own = Linear(columns.n_own, size) if columns.n_own else None
        self.rounds = nn.ModuleList(Linear(size, 3 * size) for _ in range(settings.entity_layers))
        self.norms = nn.ModuleList(
            nn.LayerNorm(size) if settings.layer_norm else nn.Identity()
            for _ in range(1 + settings.entity_layers)
        )
        if settings.orthogonal_init:
            initialise_orthogonally(self, output_gain=1.0)

    def forward(self, x: Tensor) -> Tensor:
        present = self.columns.present(x)
        if x.shape[1] == 1:  # acting, which an export traces with fixed shapes
            return self.read(x, present)
        # Much of a batch is padding, the dead, and agents that see nobody. Theirs is all zero.
        return on_real_rows(self.read, present.any(-1), x, present)

    def read(self, x: Tensor, present: Tensor) -> Tensor:
        columns, tables = self.columns, [rows.of(x) for rows in self.columns.lists]
        if columns.last_target and (i := columns.targets) is not None:
            tables[i] = torch.cat([tables[i], columns.last_target.of(x)], -1)
        e = torch.cat([embed(rows) for embed, rows in zip(self.embed, tables, strict=True)], -2)
        if self.embed_own:
            e = e + self.embed_own(columns.own_features(x))[..., None, :]
        first, *norms = self.norms
        e = first(e).relu()
        for project, norm in zip(self.rounds, norms, strict=True):
            queries, keys, values = project(e).chunk(3, -1)
            e = norm(e + attend_by_products(queries, keys, values, present, self.heads)).relu()

        real, lengths = present[..., None].to(e.dtype), [rows.most for rows in columns.lists]
        lists, masks = (e * real).split(lengths, -2), real.split(lengths, -2)
        summaries = [
            rows.sum(-2, keepdim=True) / (1 + mask.sum(-2, keepdim=True))
            for rows, mask in zip(lists, masks, strict=True)
        ]
        targets = [] if columns.targets is None else [lists[columns.targets]]
        return torch.cat(summaries + targets, -2)


class EntityAgent(Agent):
    """An ``RNNAgent`` on the agent's own features and the lists' summaries.

    It gives the outputs that name no target, and the w and b that value those that do:

        output_j = w · e_j + b

    So reordering the targets reorders their outputs, and changes nothing else.
    """

    Settings: type = EntitySettings

    def __init__(self, settings: EntitySettings, sizes: EntitySizes) -> None:
        super().__init__()
        self.columns = columns = sizes.columns
        if not columns.lists:
            raise SettingError(
                "agent",
                "it needs a sensor of kind 'entities', and this environment shows none. For a task "
                "with an entity view, set env_args.entities=True; in Unity, add a Buffer Sensor.",
            )
        readers = [EntityAttention(settings, columns) for _ in range(sizes.copies)]
        self.entities = PerAgent(readers) if sizes.copies > 1 else readers[0]
        n_inputs = columns.n_own + len(columns.lists) * settings.entity_dim
        n_outputs = sizes.n_outputs
        if columns.targets is not None:
            n_outputs += settings.entity_dim + 1 - columns.lists[columns.targets].most
        self.core = RNNAgent(
            settings, AgentSizes(sizes.n_agents, n_inputs, n_outputs, sizes.copies)
        )
        self.n_features, self.n_memory = self.core.n_features, self.core.n_memory

    def forward(self, x: Tensor, memory: Tensor, context: AgentContext) -> AgentOutput:
        columns, found = self.columns, self.entities(x)
        n_lists, (n_rows, size) = len(columns.lists), map(int, found.shape[-2:])
        summaries, targets = found.split([n_lists, n_rows - n_lists], -2)
        inputs = torch.cat([columns.own_features(x), summaries.flatten(-2)], -1)
        outputs, features, memory = self.core(inputs, memory, context)
        if columns.targets is not None:
            n_after = int(outputs.shape[-1]) - columns.first_target - size - 1
            before, w, b, after = outputs.split([columns.first_target, size, 1, n_after], -1)
            outputs = torch.cat([before, (w[..., None, :] * targets).sum(-1) + b, after], -1)
        return AgentOutput(outputs, features, memory)
