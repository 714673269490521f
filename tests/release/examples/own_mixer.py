"""A mixer from outside the package: VDN with a learned, state-dependent share for each agent.

python main.py with config=vdn env=skirmish mixer=examples.own_mixer:SharesMixer
"""

from dataclasses import dataclass

from torch import Tensor, nn

from marl import EncoderSettings, EnvSpec, Mixer, MixerContext, StateEncoder, group, setting


@dataclass(frozen=True)
class SharesSettings:
    evenness: float = setting(0.01, "Penalty on uneven shares.", at_least=0)
    encoder: EncoderSettings = group(EncoderSettings)


class SharesMixer(Mixer):
    """``Q_tot = Σ_a share_a(s) Q_a``, where the shares are positive and average 1."""

    Settings = SharesSettings

    def __init__(self, settings: SharesSettings, spec: EnvSpec) -> None:
        super().__init__()
        self.evenness = settings.evenness
        self.state = StateEncoder(settings.encoder, spec)
        self.scores = nn.Linear(self.state.size, spec.n_agents)

    def forward(self, utilities: Tensor, context: MixerContext) -> Tensor:
        shares = self.scores(self.state(context.batch)).softmax(-1) * utilities.shape[-1]
        real_rows = context.batch["filled"][..., 0]
        context.extras.losses["uneven_loss"] = (
            self.evenness * (shares[real_rows] - 1).square().mean()
        )
        return (shares * utilities).sum(-1, keepdim=True)
