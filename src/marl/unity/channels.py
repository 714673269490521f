"""Side channels as the trainer uses them: engine settings and parameters out, statistics in."""

from collections.abc import Mapping

from mlagents_envs.exception import UnityException
from mlagents_envs.side_channel import IncomingMessage
from mlagents_envs.side_channel.engine_configuration_channel import EngineConfigurationChannel
from mlagents_envs.side_channel.environment_parameters_channel import EnvironmentParametersChannel
from mlagents_envs.side_channel.side_channel_manager import SideChannelManager
from mlagents_envs.side_channel.stats_side_channel import StatsAggregationMethod, StatsSideChannel

from marl.core.errors import EnvError, SettingError
from marl.core.parameters import Sampler, Value


class _WholeStats(StatsSideChannel):
    """The stock reader makes up zeros for whatever a message lacks."""

    def on_message_received(self, msg: IncomingMessage) -> None:
        name_length = int.from_bytes(msg.buffer[:4], "little")
        if len(msg.buffer) < name_length + 12:  # with that length, a value and a method
            raise ValueError("a statistic is cut short")
        super().on_message_received(msg)


class Channels:
    def __init__(self) -> None:
        self.engine = EngineConfigurationChannel()
        self._parameters = EnvironmentParametersChannel()
        self._stats = _WholeStats()
        self._manager = SideChannelManager([self.engine, self._parameters, self._stats])
        self._unclaimed: dict[str, list[tuple[float, StatsAggregationMethod]]] = {}
        self._samplers: dict[str, Sampler | None] = {}  # those that the scene has

    def set_parameters(self, parameters: Mapping[str, float]) -> None:
        for name, value in parameters.items():
            if not name.isascii():
                raise SettingError("env_parameters", f"Unity needs ASCII names, unlike '{name}'.")
            sampler = Value.of(value).sampler
            if sampler is None:
                self._parameters.set_float_parameter(name, float(value))
            elif sampler != self._samplers.get(name):  # sent again, it would repeat its draws
                self._set_sampler(name, sampler)
            self._samplers[name] = sampler

    def _set_sampler(self, name: str, sampler: Sampler) -> None:
        """The scene then draws a value each time that it reads the parameter."""
        channel, seed = self._parameters, sampler.seed or 0
        if sampler.kind == "ranges":
            channel.set_multirangeuniform_sampler_parameters(name, sampler.ranges, seed)
        elif sampler.kind == "uniform":
            channel.set_uniform_sampler_parameters(name, *sampler.numbers, seed)
        else:
            channel.set_gaussian_sampler_parameters(name, *sampler.numbers, seed)

    def outgoing(self) -> bytes:
        return bytes(self._manager.generate_side_channel_messages())

    def read(self, data: bytes) -> None:
        """Take one message's side-channel data."""
        for name, values in self._stats.get_and_reset_stats().items():
            self._unclaimed.setdefault(name, []).extend(values)
        try:
            self._manager.process_side_channel_message(data)
        except (UnityException, ValueError) as error:
            raise EnvError(f"Unity's side-channel data can't be read: {error}") from error

    def claim_stats(self, n_episodes: int) -> list[dict[str, float]]:
        """Statistics for the episodes that the last message ended, in the order of events.

        Unity does not say which area a value is from. If the message brought one for each episode,
        they are paired. If not, each episode gets the aggregate since the last ending.
        """
        fresh, older, self._unclaimed = self._stats.get_and_reset_stats(), self._unclaimed, {}
        claimed: list[dict[str, float]] = [{} for _ in range(n_episodes)]
        for name in {**older, **fresh}:
            records = older.get(name, []) + fresh.get(name, [])
            values = [value for value, _ in records]
            if name in older or len(values) != n_episodes:
                match records[-1][1]:
                    case StatsAggregationMethod.SUM:  # shared out, so that no value counts twice
                        values = [sum(values) / n_episodes] * n_episodes
                    case StatsAggregationMethod.MOST_RECENT:
                        values = values[-1:] * n_episodes
                    case _:
                        values = [sum(values) / len(values)] * n_episodes
            for stats, value in zip(claimed, values, strict=True):
                stats[name] = value
        return claimed
