# MA-POCA, Unity's trainer for teams: an attention critic that credits agents after their death.
extends: ippo
critic_type: poca_critic
critic_hidden_dim: 64
