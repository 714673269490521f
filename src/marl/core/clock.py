"""How far a run has come."""

from dataclasses import asdict, dataclass

from marl.core.collection import Collected
from marl.core.stateful import State


@dataclass
class Clock:
    t_env: int = 0  # steps taken in training, one per team per decision
    agent_steps: int = 0  # decisions by single agents, which is what ML-Agents calls a step
    episodes: int = 0
    updates: int = 0

    def count(self, collected: Collected) -> None:
        self.t_env += collected.steps
        self.agent_steps += collected.agent_steps
        self.episodes += len(collected.summaries)

    def state_dict(self) -> State:
        return asdict(self)

    def load_state_dict(self, state: State) -> None:
        vars(self).update(state)
