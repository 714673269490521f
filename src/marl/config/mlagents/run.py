"""What their command line may also give: the engine, the players, checkpoints and the device."""

from marl.config.mlagents.section import Section
from marl.config.mlagents.trainer import NO_WEIGHTS

NO_LIMIT = 10**9  # of restarts, for their -1


def translate_run(root: Section) -> None:
    _engine(root.section("engine_settings"))
    _players(root.section("env_settings"))
    _checkpoints(root.section("checkpoint_settings"))
    _device(root.section("torch_settings"))
    root.idle("debug", bool, "the flag -d shows tracebacks")


def _engine(engine: Section) -> None:
    """Only the first of their defaults differs from ours."""
    engine.carry("quality_level", "env_args.quality_level", int, 5)
    for key in ("width", "height", "target_frame_rate", "capture_frame_rate"):
        engine.carry(key, f"env_args.{key}", int, None)
    if (scale := engine.get("time_scale", float, None)) is not None:
        names = "env_args.learning_time_scale", "env_args.test_time_scale"
        engine.give("time_scale", dict.fromkeys(names, scale))
    engine.carry("no_graphics", "env_args.no_graphics", bool, None)
    engine.idle("no_graphics_monitor", bool, "all players have graphics, or none")


def _players(env: Section) -> None:
    env.carry("env_path", "env_args.path", str, None)
    if (words := env.get("env_args", tuple[str, ...], None)) is not None:
        env.give("env_args", {"env_args.args": list(words)})
    env.carry("num_envs", "batch_size_run", int, None)
    env.carry("num_areas", "env_args.num_areas", int, None)
    env.carry("timeout_wait", "env_args.timeout", float, None)
    if (seed := env.get("seed", int, None, at_least=-1)) is not None:
        env.give("seed", {"seed": None if seed < 0 else seed})
    env.idle("base_port", int, "each player gets a free port; env_args.port fixes one")
    if (most := env.get("max_lifetime_restarts", int, None, at_least=-1)) is not None:
        ours = {"max_restarts": NO_LIMIT if most < 0 else most}
        env.give("max_lifetime_restarts", ours, "in a row, with no episode between them")
    for key in ("restarts_rate_limit_n", "restarts_rate_limit_period_s"):
        env.idle(key, int, "only max_restarts limits them")


def _checkpoints(own: Section) -> None:
    own.carry("run_id", "label", str, None)
    own.carry("results_dir", "local_results_path", str, None)
    own.idle("force", bool, "every run has a folder of its own")
    own.idle("train_model", bool, "ML-Agents ignores it too")
    if own.has("initialize_from"):
        raise own.refusal("initialize_from", NO_WEIGHTS)
    for key, more in (("resume", ""), ("load_model", ""), ("inference", " evaluate=True")):
        if own.is_on(key):
            raise own.refusal(
                key,
                "ML-Agents' checkpoints don't load here. Take the line out; "
                f"for a run of ours, set checkpoint_path=results/models/<token>{more}.",
            )


def _device(torch: Section) -> None:
    device = torch.get("device", str, None)
    if device in ("cpu", "cuda", "cuda:0"):
        torch.give("device", {"use_cuda": device != "cpu"})
    elif device:
        problem = "give cpu or cuda. To choose among GPUs, set CUDA_VISIBLE_DEVICES."
        raise torch.refusal("device", problem)
