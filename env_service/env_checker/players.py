"""Random legal play in each form, as the requests that a client would send."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from env_service.conformance.probe import Probe, reset_request, step_request
from env_service.wire.batches import stack, unstack
from env_service.wire.spaces import decode_space
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.v1.value_pb2 import Space
from env_service.wire.values import decode_dict, decode_value, encode_value, parse

NUM_ENVS = 2

Result = pb.ResetResponse | pb.StepResponse


class RandomPlayer(ABC):
    num_envs = 1
    num_seeds = 1

    def __init__(self, probe: Probe, opened: pb.OpenResponse) -> None:
        self._probe, self._opened = probe, opened
        self._spaces: dict[tuple[str, Any], spaces.Space[Any]] = {}

    @abstractmethod
    def answer(self, result: Result) -> pb.SessionRequest:
        """The request that follows the latest result: a step, or a reset without a seed."""

    def space(self, kind: str, agent: Any = None) -> spaces.Space[Any]:
        if (kind, agent) not in self._spaces:
            message = getattr(self._opened, kind)
            if agent is not None:
                request = pb.SessionRequest(call=pb.CallRequest(name=kind, arguments=[encode_value(agent)]))
                message = parse(Space, decode_value(self._probe.ask(request).call.results[0]))
            self._spaces[kind, agent] = decode_space(message)
            self._spaces[kind, agent].seed(len(self._spaces))
        return self._spaces[kind, agent]

    def sample(self, observation: Any, info: Any, agent: Any = None) -> Any:
        space = self.space("action_space", agent)
        masks = [each["action_mask"] for each in (observation, info) if _has_mask(each)]
        if masks and isinstance(space, spaces.Discrete):
            return space.sample(np.asarray(masks[0], np.int8))
        return space.sample()

    def sample_batch(self, observations: Any, infos: Any, agent: Any = None) -> Any:
        """`infos` are batched as Gymnasium does it."""
        rows = unstack(self.space("observation_space", agent), observations)
        masks = [{"action_mask": mask} for mask in infos["action_mask"]] if _has_mask(infos) else [{}] * NUM_ENVS
        actions = [self.sample(row, mask, agent) for row, mask in zip(rows, masks, strict=True)]
        return stack(self.space("action_space", agent), actions)


class _Single(RandomPlayer):
    def answer(self, result: Result) -> pb.SessionRequest:
        if _ended(result).any():
            return reset_request()
        return step_request(self.sample(decode_value(result.observation), decode_value(result.info)))


class _Vector(RandomPlayer):
    num_envs = num_seeds = NUM_ENVS

    def answer(self, result: Result) -> pb.SessionRequest:
        infos = {entry.slot: decode_value(entry.info) for entry in result.slot_infos}
        rows = unstack(self.space("observation_space"), decode_value(result.observation))
        return step_request([self.sample(row, infos.get(slot)) for slot, row in enumerate(rows)])


class _Batched(RandomPlayer):
    num_envs = NUM_ENVS

    def answer(self, result: Result) -> pb.SessionRequest:
        if self._opened.autoreset == pb.AUTORESET_DISABLED and _ended(result).any():
            return reset_request()
        return step_request(self.sample_batch(decode_value(result.observation), decode_value(result.info)))


class _Parallel(RandomPlayer):
    def answer(self, result: Result) -> pb.SessionRequest:
        (agents, seen), infos = decode_value(result.observation), decode_dict(result.info, name="The infos")
        actions = {agent: self.sample(seen.get(agent), infos.get(agent), agent) for agent in agents}
        return step_request(actions) if actions else reset_request()


class _ParallelVector(RandomPlayer):
    num_envs = num_seeds = NUM_ENVS

    def answer(self, result: Result) -> pb.SessionRequest:
        (active, seen), infos = decode_value(result.observation), decode_dict(result.info, name="The infos")
        if (over := ~np.any(list(active.values()), axis=0)).any():
            return reset_request(mask=over.tolist())
        return step_request({agent: self.sample_batch(seen[agent], infos.get(agent), agent) for agent in active})


class _TurnBased(RandomPlayer):
    def answer(self, result: Result) -> pb.SessionRequest:
        view = decode_value(result.observation)
        if not view["agents"]:
            return reset_request()
        agent = view["agent_selection"]
        if view["terminations"][agent] or view["truncations"][agent]:
            return step_request(None)
        return step_request(self.sample(view["observation"], view["infos"].get(agent), agent))


PLAYERS: dict[int, type[RandomPlayer]] = {
    pb.FORM_SINGLE: _Single,
    pb.FORM_VECTOR: _Vector,
    pb.FORM_BATCHED: _Batched,
    pb.FORM_PARALLEL: _Parallel,
    pb.FORM_PARALLEL_VECTOR: _ParallelVector,
    pb.FORM_AEC: _TurnBased,
}


def _has_mask(value: Any) -> bool:
    return isinstance(value, Mapping) and value.get("action_mask") is not None


def _ended(result: Result) -> Any:
    flags = (result.terminated, result.truncated) if isinstance(result, pb.StepResponse) else ()
    return np.array([decode_value(flag) for flag in flags], bool)
