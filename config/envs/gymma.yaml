# EPyMARL's name for env=gym.
extends: gym
