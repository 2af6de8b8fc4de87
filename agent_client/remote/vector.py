"""Many remote environments, as a `gymnasium.vector.VectorEnv`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from agent_client.errors import InputError, ProtocolError
from agent_client.remote import requests
from agent_client.remote.description import describe
from agent_client.remote.episodes import EpisodeCounter
from agent_client.remote.observations import Observations
from agent_client.remote.session import Session
from agent_client.remote.shards import Piece, Shards
from agent_client.remote.snapshot import Snapshot, reopen, take
from env_service.wire.actions import ARRAY_SPACES, check_actions
from env_service.wire.autoreset import AUTORESET_MODES
from env_service.wire.batches import join, unstack
from env_service.wire.lost import lost_info
from env_service.wire.resets import AUTORESET_IS_OFF, FIRST_RESET_IS_WHOLE, ResetNeeded
from env_service.wire.rewards import widened
from env_service.wire.tensors import Budget, read_tensor
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.values import decode_dict, decode_value

Step = tuple[Any, NDArray[Any], NDArray[Any], NDArray[Any], dict[str, Any]]


class RemoteVectorEnv(VectorEnv[Any, Any, NDArray[Any]]):
    """Made by `agent_client.make_vec`. It equals `SyncVectorEnv`, however it is split over servers.

    A slot whose episode is lost reports a truncation, reward 0, its last true observation and `info["episode_lost"]`.
    That step did not happen in any game, so a learner must not store it.
    """

    def __init__(self, sessions: Sequence[Session], remake: Callable[..., gymnasium.Env[Any, Any]]) -> None:
        self.stats = sessions[0].stats
        self._adopt(sessions, np.zeros(sum(session.dialer.open_request.num_envs for session in sessions), bool))
        opened = self._shards.sessions[0].opened
        if opened.autoreset not in AUTORESET_MODES:
            raise ProtocolError("The server did not say which autoreset mode is in force.")
        for session in self._shards.sessions[1:]:
            theirs = session.opened
            if (theirs.observation_space, theirs.action_space) != (opened.observation_space, opened.action_space):
                raise InputError(f"The servers at {session.dialer.replicas} disagree on the spaces of {opened.env_id}.")
        described = describe(opened, remake)
        self.num_envs = self._shards.spans[-1].stop
        self._counter = EpisodeCounter(self, sessions[0], self.num_envs)
        self._idle = np.zeros(self.num_envs, bool)  # those that sit out the step under way
        self.autoreset_mode = AUTORESET_MODES[opened.autoreset]
        self.single_observation_space, self.single_action_space = described.observation_space, described.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.metadata = described.metadata | {"autoreset_mode": self.autoreset_mode}
        self.render_mode, self.spec = described.render_mode, described.spec
        if described.reward_space is not None:
            self.reward_space = described.reward_space
        self._objectives: tuple[tuple[int, ...], np.dtype[Any]] | None = None  # a reward's shape, once one has had any
        self._observations = Observations(self.single_observation_space)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        mask = requests.reset_mask(options, self.num_envs)
        if not self._observations.started and not mask.all():
            raise ResetNeeded(FIRST_RESET_IS_WHOLE)
        pieces = self._shards.exchange(self._reset_requests(seed, options, mask))
        self._ended &= ~mask
        self._counter.reset(mask)
        return self._read(pieces, self._shards.lost() & ~mask)

    def step(self, actions: Any) -> Step:
        try:
            self.step_async(actions)
            return self.step_wait()
        except BaseException as error:
            self._shards.interrupt(error)
            raise

    def step_async(self, actions: Any) -> None:
        """Start a step, so that the caller can learn while the servers work."""
        self._shards.send(self._step_requests(actions))

    def step_wait(self) -> Step:
        pieces = self._shards.receive()
        rewards = self._join_rewards([decode_value(result.reward) for result, _ in pieces])
        terminated = join(self.action_space, [decode_value(result.terminated) for result, _ in pieces])
        truncated = join(self.action_space, [decode_value(result.truncated) for result, _ in pieces])
        if (lost := self._shards.abandoned()) is None:
            observations, infos = self._read(pieces, self._shards.lost() if self._shards.has_lost else None)
        else:  # A batched form's step after its truncation is the reset, which loses nothing more.
            observations, infos = self._read_lost(pieces, lost := lost & truncated)
            self._counter.lose(lost)
        if self._counter.is_watched:
            skipped = self._ended | self._idle
            self._counter.step(rewards, terminated | truncated, skipped if lost is None else skipped | lost)
        if self.autoreset_mode != AutoresetMode.SAME_STEP:
            np.copyto(self._ended, np.logical_or(terminated, truncated), where=~self._idle)
        return observations, rewards, terminated, truncated, infos

    def render(self) -> tuple[Any, ...]:
        return self._shards.render()

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Call a method of each environment, or read an attribute that is not one. The operator must allow the name."""
        return self.render() if name == "render" else self._shards.call(name, args, kwargs)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set one value in every environment or, given a list or a tuple, one in each."""
        each = values if isinstance(values, list | tuple) else [values] * self.num_envs
        if len(each) != self.num_envs:
            raise InputError(f"Expected {self.num_envs} values, one for each environment, but got {len(each)}.")
        self._shards.exchange([requests.set_attr(name, each[span]) for span in self._shards.spans])

    @property
    def np_random_seed(self) -> tuple[int, ...]:  # type: ignore[override]
        return self.get_attr("np_random_seed")

    def snapshot(self) -> Snapshot:
        """Capture this moment. It costs no round trip."""
        return take(self._shards.sessions, self._ended)

    def restore(self, snapshot: Snapshot) -> Any:
        """Go to a snapshot's moment and return its observations, or raise SnapshotError and stay as before."""
        sessions, ended = reopen(snapshot, self._shards.sessions)
        self._adopt(sessions, ended)
        self._counter.lose()
        return self._observations.restore([session.observation for session in sessions])

    def close_extras(self, **_: Any) -> None:
        self._shards.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _adopt(self, sessions: Sequence[Session], ended: NDArray[np.bool_]) -> None:
        self._shards, self._ended = Shards(sessions), ended.copy()  # changed only in place: the sessions see it
        for session, span in zip(sessions, self._shards.spans, strict=True):
            session.ended_slots = functools.partial(_true_at, self._ended[span])

    def _reset_requests(self, seed: Any, options: Any, mask: NDArray[np.bool_]) -> list[pb.SessionRequest]:
        seeds, options = requests.spread_seed(seed, self.num_envs), requests.without_mask(options)
        return [requests.reset(seeds[span], options, mask[span].tolist()) for span in self._shards.spans]

    def _step_requests(self, actions: Any) -> list[pb.SessionRequest]:
        if self.autoreset_mode == AutoresetMode.DISABLED and (self._ended & ~self._idle).any():
            raise ResetNeeded(AUTORESET_IS_OFF)
        space, actions = self.single_action_space, requests.plain_action(actions)
        if not (isinstance(actions, np.ndarray) and isinstance(space, ARRAY_SPACES)):
            actions = unstack(space, actions)
        if not self._shards.is_split:
            return [requests.step(actions)]
        ended = np.flatnonzero(self._ended | self._idle)
        check_actions(space, actions, self.num_envs, ignored=ended, bounds=self._shards.checks_bounds)
        return [requests.step(actions[span]) for span in self._shards.spans]

    def _join_rewards(self, batches: list[Any]) -> Any:
        for batch in batches:
            if type(batch) is np.ndarray and batch.ndim > 1:
                self._objectives = batch.shape[1:], batch.dtype
        if self._objectives:
            batches = [widened(batch, *self._objectives) for batch in batches]
        return join(self.action_space, batches)

    def _read(self, pieces: Sequence[Piece], lost: NDArray[np.bool_] | None = None) -> tuple[Any, dict[str, Any]]:
        infos: dict[str, Any] = {}
        for result, span in pieces:
            infos = self._read_infos(result, span, infos, Budget())
        return self._observations.see([result.observation for result, _ in pieces], lost), infos

    def _read_infos(self, result: Any, span: slice, infos: dict[str, Any], budget: Budget) -> dict[str, Any]:
        # Gymnasium gives a key the dtype of the first slot that has it, so infos are batched here and not by piece.
        for entry in result.slot_infos[:]:
            slot = span.start + entry.slot
            if entry.HasField("final_info"):
                final_obs = decode_value(entry.final_observation, budget)
                final_info = decode_dict(entry.final_info, budget, name="The final info")
                infos = self._add_info(infos, {"final_obs": final_obs, "final_info": final_info}, slot)
            info = decode_dict(entry.info, budget, name="The info")
            infos = self._add_info(infos, info, slot)
            for (key, first), tensor in zip(info.items(), entry.followers[:], strict=False):
                self._add_column(infos, key, first, read_tensor(tensor, budget), slot + 1)
        return infos

    def _add_column(self, infos: dict[str, Any], key: str, first: Any, column: NDArray[Any], start: int) -> None:
        """Add the numbers that the slots from `start` on have under a key, where the slot before them has `first`."""
        rows = slice(start, start + len(column))
        infos[key][rows] = column if infos[key].dtype == column.dtype else _like(first, column, infos[key])
        infos[f"_{key}"][rows] = True

    def _read_lost(self, pieces: Sequence[Piece], lost: NDArray[np.bool_]) -> tuple[Any, dict[str, Any]]:
        if self.autoreset_mode == AutoresetMode.SAME_STEP:
            last = unstack(self.single_observation_space, self._observations.last())
            observations, infos = self._read(pieces)
            for slot in np.flatnonzero(lost).tolist():
                self._add_info(infos, {"final_obs": last[slot]}, slot)
        else:
            observations, infos = self._read(pieces, lost | self._shards.lost())
        self.stats.lost_episodes += int(lost.sum())
        return observations, (self._add_losses(infos, lost) if lost.any() else infos)

    def _add_losses(self, infos: dict[str, Any], lost: NDArray[np.bool_]) -> dict[str, Any]:
        return infos | lost_info(lost)


class RemoteBatchedEnv(RemoteVectorEnv):
    """An environment's own batched form. It is one object on one server, so its episodes are lost together."""

    def render(self) -> Any:
        return super().render()[0]

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """Call a method of the batched object itself, or read an attribute of it."""
        return self.render() if name == "render" else super().call(name, *args, **kwargs)[0]

    def set_attr(self, name: str, values: Any) -> None:
        self._shards.exchange([requests.set_attr(name, [values])])

    def _reset_requests(self, seed: Any, options: Any, mask: NDArray[np.bool_]) -> list[pb.SessionRequest]:
        # The mask of its one slot tells the session whether this reset starts every game anew.
        return [requests.reset([seed], options, [bool(mask.all())])]

    def _step_requests(self, actions: Any) -> list[pb.SessionRequest]:
        return [requests.step(actions)]

    def _read_infos(self, result: Any, span: slice, infos: dict[str, Any], budget: Budget) -> dict[str, Any]:
        return decode_dict(result.info, budget, name="The info")


def _true_at(flags: NDArray[np.bool_]) -> set[int]:
    return set(np.flatnonzero(flags).tolist())


def _like(first: Any, column: NDArray[Any], batch: NDArray[Any]) -> NDArray[Any]:
    """The rows that storing each number in `batch`, with the type of `first`, would make."""
    rows = np.empty_like(batch[: len(column)])
    for index, number in enumerate(column):
        rows[index] = type(first)(number)
    return rows
