"""Judging a run after the fact."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from agent_client.agents.settings import BaseSettings
from agent_client.agents.task import Task
from agent_client.importing import import_modules
from agent_client.remote.connection import Connection
from agent_client.training.evaluation import evaluate, width_for
from agent_client.training.policy import read_trained
from agent_client.training.run import torch_threads
from agent_client.training.servers import still_there
from env_service.common.files import atomic_write


def score_run(
    run_dir: str | Path,
    episodes: int,
    seed: int,
    *,
    num_envs: int | None = None,
    best: bool = False,
    video: Path | None = None,
    server: str | None = None,
    connection: Connection | None = None,
    device: str = "cpu",
    env_args: tuple[str, ...] = (),
    imports: tuple[str, ...] = (),
) -> dict[str, Any]:
    """Play greedy episodes on the seeds from `seed` up, and return their summary. The video is of the first."""

    def adjust(settings: BaseSettings) -> BaseSettings:
        where = server or still_there(settings.server, connection or Connection())
        arguments = (*settings.env_args, *env_args)  # Of two with one name, the later holds.
        return replace(settings, server=where, connection=connection or Connection(), device=device, env_args=arguments)

    import_modules(imports)
    trained = read_trained(run_dir, best, adjust)
    algorithm = trained.algorithm
    with torch_threads(algorithm.settings.threads):
        with closing(algorithm.make_envs(min(num_envs, episodes) if num_envs else width_for(episodes))) as envs:
            trained.task.require_same(Task.of(envs))
            scores = evaluate(envs, trained.policy, algorithm.score, episodes, seed)
        if video:
            from agent_client.training.video import film  # Only a video needs Pillow.

            gif = film(algorithm, trained.policy, seed).gif
            with atomic_write(video, parents=True) as file:
                file.write(gif)
    about = {"env": algorithm.settings.env, "steps": trained.steps, "seed": seed}
    if env_args:
        about["env_args"] = list(env_args)
    return {**scores.summary(), **about, "returns": scores.scores.tolist()}
