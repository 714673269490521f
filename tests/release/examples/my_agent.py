from dataclasses import dataclass

from torch import nn

import marl


class Shallow(marl.Agent):
    @dataclass(frozen=True)
    class Settings:
        width: int = marl.setting(64, "Width of the layer.", at_least=1)

    def __init__(self, settings, sizes):
        super().__init__()
        if sizes.copies > 1:
            raise marl.SettingError("share_parameters", "Shallow has one set of weights.")
        self.n_features = settings.width  # an agent with memory sets n_memory too
        self.hidden = nn.Linear(sizes.n_inputs, settings.width)
        self.head = nn.Linear(settings.width, sizes.n_outputs)

    def forward(self, x, memory, context):
        features = self.hidden(x).relu()
        return marl.AgentOutput(self.head(features), features, memory)
