"""`record`, `demos info` and `demos convert`. Heavy imports wait until they run, because `--help` needs these."""

import json
import logging
import math
import signal
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tyro

import agent_client
from agent_client.demos.settings import ReadingSettings
from agent_client.env_settings import EnvSettings
from agent_client.errors import InputError
from agent_client.extras import require_train_extra
from env_service.wire.errors import did_you_mean

if TYPE_CHECKING:
    from gymnasium import Env
    from gymnasium.envs.registration import EnvSpec

    from agent_client.demos.loading import DemoSet
    from agent_client.demos.recording import Player

_log = logging.getLogger(__name__)

_PLAYERS = ("expert", "random", "human")


@dataclass(frozen=True, kw_only=True)
class RecordCommand(EnvSettings):
    """Record demonstrations as a Minari dataset."""

    out: Path
    """A new folder for the dataset. In ~/.minari/datasets/NAME-v0, it can be loaded by that id."""
    policy: str = "expert"
    """Who plays: expert (the game's script), random, human (you, in a window), or a run folder."""
    episodes: int = 10
    """Episodes to record."""
    seed: int = 0
    """The first episode's seed. Each further one takes the next."""
    keys: tuple[str, ...] = ()
    """With --policy human, a key map in place of the game's, such as left=0 right=2 up+left=3 none=1."""
    fps: float | None = None
    """With --policy human, steps a second. Left out, the game's own rate."""

    def run(self) -> None:
        self._check()
        require_train_extra("minari", "h5py", "PIL")
        from agent_client.demos.formats.minari_writer import refuse_to_overwrite
        from agent_client.demos.recording import PlayerLeftError, record

        refuse_to_overwrite(self.out)
        with ExitStack() as stack:
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
            env = stack.enter_context(self.make(render_mode="rgb_array") if self.policy == "human" else self.make())
            player = self._player(env, stack)
            origin = "scripted" if self.policy == "expert" else self.policy if self.policy in _PLAYERS else "trained"
            try:
                kept = record(env, player, episodes=self.episodes, out=self.out, seed=self.seed, origin=origin)
            except (PlayerLeftError, KeyboardInterrupt) as stop:
                saved = (self.out / "data").exists()
                outcome = f"The finished episodes are in {self.out}." if saved else "No episode was finished."
                _log.info("%s %s", str(stop) or "Stopped.", outcome)
                if isinstance(stop, KeyboardInterrupt):
                    raise
                return
        mean = sum(episode.total_reward for episode in kept) / len(kept)
        steps = sum(episode.steps for episode in kept)
        print(f"Recorded {len(kept)} episodes ({steps:,} steps, mean return {mean:.6g}) to {self.out}")

    def _check(self) -> None:
        if self.policy not in _PLAYERS and not Path(self.policy).is_dir():
            raise InputError(
                f"--policy must be expert, random, human or a run folder, not {self.policy!r}."
                + did_you_mean(self.policy, _PLAYERS)
            )
        if self.policy != "human" and (self.keys or self.fps is not None):
            raise InputError("--keys and --fps are for --policy human.")
        if self.fps is not None and not 0.1 <= self.fps < math.inf:
            raise InputError(f"--fps must be at least 0.1, not {self.fps}.")
        if self.episodes < 1:
            raise InputError(f"--episodes must be at least 1, not {self.episodes}.")

    def _player(self, env: "Env[Any, Any]", stack: ExitStack) -> "Player":
        if self.policy == "expert":
            return "expert"
        if self.policy == "random":
            return "random"
        if self.policy == "human":
            require_train_extra("pygame")
            from agent_client.demos.keyboard import KeyboardPolicy
            from agent_client.demos.keymaps import key_map_for

            return stack.enter_context(KeyboardPolicy(env, key_map_for(env, self.keys), self.fps))
        trained = agent_client.load_policy(Path(self.policy))
        for theirs, ours in (
            (trained.observation_space, env.observation_space),
            (trained.action_space, env.action_space),
        ):
            if theirs != ours:
                raise InputError(
                    f"{self.policy} was trained on {theirs}, but {self.env} has {ours}. "
                    "Give the --env, --env-args and --wrappers of that run."
                )
        return trained


@dataclass(frozen=True, kw_only=True)
class _ReadingCommand(ReadingSettings, EnvSettings):
    paths: tyro.conf.Positional[tuple[str, ...]]
    """Demonstrations to read: files, folders or Minari ids."""
    env: str = ""
    """Check against this environment, whose time limit also tells how episodes ended."""
    seed: int = 0
    """The seed with which --demos-subset is drawn."""
    json: bool = False
    """Print one JSON object."""

    def _load(self, *, need_actions: bool) -> "tuple[DemoSet, EnvSpec | None]":
        from agent_client.demos.game import Game
        from agent_client.demos.loading import load_set

        if not self.paths:
            raise InputError("Name a file, a folder or a Minari id.")
        if self.seed < 0:
            raise InputError(f"--seed must be at least 0, not {self.seed}.")
        game = spec = None
        if self.env or self.env_args or self.wrappers:
            with self.make() as env:
                game, spec = Game.of(env), env.spec
        demos = load_set(self.paths, self, game, self.seed, need_actions=need_actions)
        if demos.guessed_ends:
            _log.warning(
                "The files do not say how %d episodes ended, and no time limit is known, so they count as terminated. "
                "Pass --env or --demos-end to settle it.",
                demos.guessed_ends,
            )
        return demos, spec

    def _print(self, demos: "DemoSet") -> None:
        from agent_client.demos.summary import as_text, summarise

        facts = summarise(demos)
        print(json.dumps(facts) if self.json else as_text(facts))


@dataclass(frozen=True, kw_only=True)
class InfoCommand(_ReadingCommand):
    """Check demonstrations in any format, and say what they hold."""

    def run(self) -> None:
        self._print(self._load(need_actions=False)[0])


@dataclass(frozen=True, kw_only=True)
class ConvertCommand(_ReadingCommand):
    """Write demonstrations in any format as one Minari dataset."""

    out: Path
    """A new folder for the dataset. In ~/.minari/datasets/NAME-v0, it can be loaded by that id."""

    def run(self) -> None:
        require_train_extra("minari", "h5py", "PIL")
        from agent_client.demos.formats.minari_writer import MinariWriter, refuse_to_overwrite

        refuse_to_overwrite(self.out)
        demos, spec = self._load(need_actions=True)
        origin = f"converted from {', '.join(demos.formats)}"
        with MinariWriter(self.out, demos.game, origin=origin, spec=spec, unbounded=demos.unbounded) as writer:
            writer.add(*demos.episodes)
        _log.info("Wrote %s.", self.out)
        self._print(demos)
