"""The one training loop, for every runner and every algorithm."""

import math
from collections.abc import Callable

import torch

from marl.checkpoints.checkpoint import Checkpoint, PartName, best_before
from marl.checkpoints.store import CheckpointStore
from marl.config import Config
from marl.config.upgrade import without_idle_keys
from marl.core.curriculum import Curriculum
from marl.core.stateful import State
from marl.core.streams import nobody_reads
from marl.core.words import counted
from marl.experiment.display import Display
from marl.experiment.logger import Logger
from marl.experiment.meter import OverrunError
from marl.experiment.stopping import StopRequest
from marl.experiment.training import Training

_TASK_KEYS = ("env", "env_args", "test_opponent")
# A checkpoint's open episodes can go on only if these are as they were.
_PLAY_KEYS = (*_TASK_KEYS, "runner", "batch_size_run", "seed")


class Loop:
    """Collect, store, update; and on their intervals test, log and save."""

    def __init__(
        self,
        config: Config,
        training: Training,
        logger: Logger,
        display: Display,
        store: CheckpointStore | None = None,
    ) -> None:
        self.config, self.settings = config, config.settings
        self.training, self.clock, self.meter = training, training.clock, training.meter
        self.logger, self.display, self.store = logger, display, store
        self.meter.on_step = display.testing
        self.stop = StopRequest()
        self.listener: Callable[..., None] = lambda hook, *arguments: None  # a Callback's hooks
        self.ends_early = False  # set it, and this step is the last
        self._curriculum = Curriculum(self.settings.env_parameters, self.settings.seed)
        self._attended = 0  # the step at which intervals were last looked at
        self._tested: tuple[int, float] | None = None  # the latest test's step and return
        self._tried = 0  # the step of the latest test, even if it was given up
        self._saved: tuple[int, int, float | None] | None = None
        self._reported: int | None = None  # the latest test's step, unless that was before a resume
        self._mid_round = False

    def train(self) -> None:
        """Run until ``t_max``. If it is stopped or a simulator fails, it saves and raises."""
        for note in self.training.checkpoint_notes() if self.store else ():
            self.display.say(note)
        with self.stop.listening():
            try:
                while self._attend():
                    self._collect()
            except BaseException:
                if self.stop.at_safe_point:
                    self._save()
                raise

    def test(self) -> dict[str, float]:
        t_env = self.clock.t_env
        self.training.sync(self._curriculum.values(t_env))
        with self.stop.may_abort():
            report = self.training.test(self.settings.test_nepisode)
        self.display.testing(None)
        self._tried = t_env
        self.logger.log(t_env, report)
        self._tested, self._reported = (t_env, report["test_return_mean"]), t_env
        return report

    def tell(self, hook: str, *arguments: object) -> None:
        try:
            self.listener(hook, *arguments)
        except BaseException:
            self.stop.at_safe_point = True  # a fault in a callback must not cost the training
            raise

    def _collect(self) -> None:
        self.training.sync(self._curriculum.values(self.clock.t_env))
        with self.stop.may_abort():
            self._mid_round = True
            rounds = self.training.play()
        self._mid_round = False
        notes = self.training.store(rounds)
        for name, own in rounds.items():
            returns = [s.common_return for s in own.summaries]
            earned = (x for s in own.summaries for x in s.agent_returns)
            progress = self.training.trainees[name].progress
            notes += self._curriculum.advance(self.clock.t_env, returns, earned, progress, name)
        for note in notes:
            self.display.say(note)

    def _attend(self) -> bool:
        """Do all that is due at this step. Returns whether there is more to collect."""
        wants_saving = False
        for result in self.training.updates():
            for note in result.notes:
                self.display.say(note)
            wants_saving |= result.save
            self._show_progress()
            self.stop.check()
        if self.clock.t_env > self._attended:
            self.tell("on_step")
        finished = self._test_log_and_save(wants_saving)
        if self.ends_early and not finished:  # asked for as it saved
            finished = self._test_log_and_save(wants_saving)
        return not finished

    def _test_log_and_save(self, wants_saving: bool) -> bool:
        """Each if it is due, as all are at the last step. Returns whether this is the last."""
        settings, t_env = self.settings, self.clock.t_env
        finished = t_env >= settings.t_max or self.ends_early or not self.training.learning

        def is_due(interval: int, since: int = self._attended) -> bool:
            return finished or t_env // interval > since // interval  # so that it never drifts

        if self._reported != t_env:
            if finished or (self._tested is None and settings.test_at_start):
                self._test_within(math.inf)
            elif is_due(settings.test_interval, self._tried) and self._may_test():
                self._test_within((settings.test_give_up or math.inf) * (t_env - self._tried))
            finished |= self.ends_early
        if is_due(settings.runner_log_interval or settings.log_interval):
            self.logger.log(t_env, self._runner_statistics())
        if is_due(settings.learner_log_interval or settings.log_interval):
            self.logger.log(t_env, self.training.learning_statistics())
        self._show_progress()
        if is_due(settings.log_interval):
            self.display.statistics(self.logger.latest)
            self.stop.requested |= nobody_reads()
        wants_saving |= is_due(settings.save_model_interval) or self._is_new_best()
        self._attended = t_env
        if wants_saving:
            self._save()
        return finished

    def _may_test(self) -> bool:
        trained, share = self.clock.t_env - self._tried, self.settings.test_share
        return self.meter.is_paid_for(trained, share) and self.training.ready_to_test()

    def _test_within(self, steps: float) -> None:
        """A test that is given up reports nothing: the episodes that ended are the short ones."""
        self._show_progress()
        title = f"Test at step {self.clock.t_env:,}"
        try:
            with self.meter.allowing(steps):
                report = self.test()
        except OverrunError:
            self._tried, self.stop.at_safe_point = self.clock.t_env, False
            self.display.testing(None)
            taken = counted(self.meter.latest, "step")
            self.display.say(f"{title}: given up after {taken}, with episodes still open.")
        else:
            taken = counted(self.meter.latest, "step")
            self.display.say(f"{title}: return {report['test_return_mean']:.4g}. It took {taken}.")
            self.tell("on_test", report)

    def _runner_statistics(self) -> dict[str, float]:
        clock = self.clock
        parameters = self._curriculum.values(clock.t_env)
        return {
            **self.training.playing_statistics(),
            **{f"env_parameter_{name}": value for name, value in parameters.items()},
            "episode": clock.episodes,
            "agent_steps": clock.agent_steps,
            "updates": clock.updates,
        }

    def _show_progress(self) -> None:
        test_return = self._tested and self._tested[1]
        if prefill := self.training.lead.feed.prefill():
            self.display.progress("Filling the buffer", *prefill, test_return)
        else:
            self.display.progress("Training", self.clock.t_env, self.settings.t_max, test_return)

    def _test_return_now(self) -> float | None:
        return self._tested[1] if self._tested and self._tested[0] == self.clock.t_env else None

    def _is_new_best(self) -> bool:
        score = self._test_return_now()
        if score is None or self.store is None:
            return False
        best = self.store.best
        return best is None or best.test_return is None or score > best.test_return

    def _save(self) -> None:
        t_env, store = self.clock.t_env, self.store
        progress = t_env, self.clock.updates, self._test_return_now()
        if store is None or progress == self._saved:
            return
        parts: dict[PartName, State] = {"loop": self._state_dict()}
        if self.settings.save_buffer:
            parts["experience"] = self.training.experience(not self._mid_round)
        self.logger.flush()  # so that the curves reach as far as any checkpoint
        self.training.save(store, self._test_return_now(), parts)
        for note in self.training.checkpoint_notes():
            self.display.say(note)
        self._saved = progress
        self.tell("on_save", store.saved[-1].path)

    def skip_to(self, t_env: int) -> None:
        """Go on from a step of which only the weights are known."""
        self.clock.t_env = self._attended = t_env

    def load_for_testing(self, checkpoint: Checkpoint) -> None:
        with checkpoint.fitting():
            self.training.load(checkpoint, testing=True)
            self._load_state_dict(checkpoint.read("loop"))

    def resume(self, checkpoint: Checkpoint) -> None:
        with checkpoint.fitting():
            self.training.load(checkpoint, testing=False)
            self._load_state_dict(checkpoint.read("loop"))
            if not checkpoint.file("experience").exists():
                self.display.say("This checkpoint holds no buffer, so the buffer starts empty.")
            elif self.training.rewards_differ(checkpoint):
                self.display.say("The rewards are joined differently, so the buffer starts empty.")
            else:
                self._load_experience(checkpoint)
        if self._differs(checkpoint, _TASK_KEYS) or self.training.rewards_differ(checkpoint):
            self._tested, self._tried = None, 0  # earlier returns say nothing of this task
        elif self.store and (best := best_before(checkpoint)):
            self._save()  # first, so that the new folder never offers only an older step
            self.store.adopt(best)

    def _load_experience(self, checkpoint: Checkpoint) -> None:
        goes_on = not self._differs(checkpoint, _PLAY_KEYS)
        parameters = self._curriculum.values(self.clock.t_env) if goes_on else None
        self.training.load_experience(checkpoint.read("experience"), parameters)

    def _differs(self, checkpoint: Checkpoint, keys: tuple[str, ...]) -> bool:
        then, now = map(without_idle_keys, (checkpoint.config, self.config.values))
        return any(then.get(key) != now.get(key) for key in keys)

    def _state_dict(self) -> State:
        return {
            "curriculum": self._curriculum.state_dict(),
            "attended": self._attended,
            "tested": self._tested,
            "tried": self._tried,
            "test_steps": self.meter.state_dict(),
            "torch_rng": torch.get_rng_state(),
        }

    def _load_state_dict(self, state: State) -> None:
        self._curriculum.load_state_dict(state["curriculum"])
        self._attended, self._tested = state["attended"], state["tested"]
        self._tried = state.get("tried", self._tested[0] if self._tested else 0)
        if "test_steps" in state:
            self.meter.load_state_dict(state["test_steps"])
        torch.set_rng_state(state["torch_rng"])
