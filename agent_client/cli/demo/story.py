"""Two servers, a recording, two trainers, a kill, and how the agents compare."""

import logging
import os
import signal
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
from gymnasium.spaces import Discrete

from agent_client.agents.dqn.settings import DqnSettings
from agent_client.cli.demo.trainers import Trainers
from agent_client.cli.demo.twin import TwinCheck
from agent_client.demos import Game, play, record, scripted_policy
from agent_client.env_settings import EnvSettings
from agent_client.errors import InputError
from agent_client.remote.connection import Connection
from agent_client.telemetry.digits import format_return
from agent_client.telemetry.run_log import read_history
from agent_client.training.run_folder import RunFolder
from env_service.common.local_server import LocalServer

_log = logging.getLogger(__name__)

_DEMONSTRATIONS = 10
_SCORING_SEED = 10_000  # Far from the seeds of the recording, and from any that training uses.
_SCRIPT = "scripted demonstrator"
_AGENTS = {"DQN with demonstrations": "guided", "DQN without demonstrations": "unguided"}
# The servers are the demo's own, so credentials that the environment holds for others do not apply.
_PLAIN = partial(Connection, token_file=None, tls=False, tls_ca=None, tls_cert=None, tls_key=None)


def run_demo(env: str, run_dir: Path | None, steps: int, episodes: int, seed: int) -> None:
    folder = run_dir or RunFolder.named_for("demo", env).path
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder, and the demo overwrites nothing. Choose another --run-dir.")
    runs = {name: folder / run for name, run in _AGENTS.items()}
    video, report = folder / "demo.gif", folder / "report.html"
    with ExitStack() as stack:
        stack.enter_context(_sigterm_as_interrupt())
        survivor, victim = (stack.enter_context(LocalServer("--allow", "*")) for _ in range(2))
        _log.info("Started two servers, at %s and %s", survivor.address, victim.address)
        on_survivor = EnvSettings(env=env, server=survivor.address, connection=_PLAIN())
        on_both = replace(on_survivor, server=f"{survivor.address},{victim.address}")
        _record(on_survivor, folder / "recording")

        _log.info("Training two agents at once, %s steps each. Each has environments on both servers", f"{steps:,}")
        flags = _training_flags(env, steps, seed)
        commands = [[*flags, "--demos", str(folder / "recording")], flags]
        with (
            closing(TwinCheck(on_both, seed)) as twin,
            closing(Trainers(str(on_both.server), dict(zip(runs.values(), commands, strict=True)))) as trainers,
        ):
            twin.play()
            trainers.wait_until(lambda done: min(done) >= steps / 4 or (min(done) > 0 and max(done) >= 3 * steps / 4))
            _log.info("======== Killing the server at %s, and its workers, with SIGKILL ========", victim.address)
            os.killpg(victim.pid, signal.SIGKILL)
            twin.play()
            _log.info("%s", verdict := twin.verdict())
            with closing(on_survivor.make()) as game:
                scripted = play(game, "expert", episodes=episodes, seed=_SCORING_SEED)
                returns = {_SCRIPT: [episode.total_reward or 0.0 for episode in scripted]}
            trainers.wait()

        _log.info("Scoring the best checkpoint of each agent, and filming")
        returns |= _score(on_survivor, runs, episodes)
        _film(on_survivor, runs, _SCORING_SEED + typical_episode(returns.values()), video)
    from agent_client.telemetry.report import write_report

    scores = {name: fmean(own) for name, own in returns.items()}
    write_report(runs.values(), report, {_SCRIPT: scores[_SCRIPT]})
    hit = [run.name for run in runs.values() if any(n for _, n in read_history(run).curve("statistics", "recoveries"))]
    print(f"\n{verdict}\nTrainers that lost environments to the kill, and went on: {', '.join(hit) or 'none'}.\n")
    print(f"{env}: mean return over {episodes} greedy episodes on fresh seeds, after {steps:,} steps of training")
    for name, score in scores.items():
        print(f"  {name:<26} {format_return(score):>8}")
    print(f"\nReport: {report}\nVideo:  {video}")


def _record(settings: EnvSettings, out: Path) -> None:
    with closing(settings.make()) as game:
        if not isinstance(space := game.action_space, Discrete):
            raise InputError(f"The demo trains dqn, which needs Discrete actions. Those of {settings.env} are {space}.")
        scripted_policy(Game.of(game))  # Fails now if there is none, before anything is written.
        _log.info("Recording %d episodes of the %s", _DEMONSTRATIONS, _SCRIPT)
        record(game, "expert", episodes=_DEMONSTRATIONS, out=out, seed=0)


def _training_flags(env: str, steps: int, seed: int) -> list[str]:
    flags = ["--env", env, "--steps", str(steps), "--seed", str(seed), "--eval-every", str(max(steps // 10, 1))]
    # Not --batched: a batched form stays whole on one server, which the kill might miss.
    return [*flags, "--pretrain-updates", str(min(DqnSettings.pretrain_updates, steps))]


def _score(settings: EnvSettings, runs: dict[str, Path], episodes: int) -> dict[str, list[float]]:
    """Imports torch, which is why it is left until the trainers are done."""
    from agent_client.training.scoring import score_run

    score = partial(score_run, best=True, server=settings.server, connection=settings.connection)
    return {name: score(run, episodes, _SCORING_SEED)["returns"] for name, run in runs.items()}


def typical_episode(returns: Iterable[list[float]]) -> int:
    """The one in which the players' returns lie nearest to their means."""
    table = np.array(list(returns))
    return int(np.abs(table - table.mean(axis=1, keepdims=True)).sum(axis=0).argmin())


def _film(settings: EnvSettings, runs: dict[str, Path], seed: int, video: Path) -> None:
    from agent_client.cli.demo.film import film_side_by_side
    from agent_client.training.policy import load_policy

    policies = {name: load_policy(run, best=True) for name, run in runs.items()}
    film_side_by_side(settings, {_SCRIPT: None, **policies}, seed, video)


@contextmanager
def _sigterm_as_interrupt() -> Iterator[None]:
    """So that the trainers are stopped, and save, whichever signal ends the demo."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
