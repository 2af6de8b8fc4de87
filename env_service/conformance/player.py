"""Plays a session of FORM_SINGLE, and compares what sessions gave."""

import contextlib
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

from env_service.common.flags import parse_argument, parse_wrapper
from env_service.conformance.outcomes import Failed, Skipped
from env_service.conformance.probe import Probe, require, reset_request, step_request, succeeded
from env_service.conformance.settings import Check
from env_service.wire.spaces import decode_space
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.values import decode_dict, decode_value, encode_value

SEED = 7


class CheckedEnv(gymnasium.Env[Any, Any]):
    """An open session as an environment that checks each result against the spaces."""

    def __init__(self, probe: Probe, opened: pb.OpenResponse) -> None:
        self.probe, self.opened = probe, opened
        self.observation_space = decode_space(opened.observation_space)
        self.action_space = decode_space(opened.action_space)
        self.action_space.seed(0)
        self.metadata = decode_dict(opened.metadata, name="The metadata")
        self.ended = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        result = self.probe.ask(reset_request() if seed is None else reset_request(seed)).reset
        self.ended = False
        return read_observation(result, self.observation_space), decode_dict(result.info, name="The info")

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        result = self.probe.ask(step_request(action)).step
        reward, terminated, truncated = map(decode_value, (result.reward, result.terminated, result.truncated))
        require(np.asarray(reward).dtype.kind in "iuf", f"the reward {reward!r} is no number, nor an array of them")
        for flag in (terminated, truncated):
            require(isinstance(flag, bool | np.bool_), f"terminated and truncated are booleans, but one is {flag!r}")
        self.ended = terminated or truncated
        info = decode_dict(result.info, name="The info")
        return read_observation(result, self.observation_space), reward, terminated, truncated, info

    def moves(self, count: int) -> Iterator[Any]:
        """Random steps, and an unseeded reset in place of a step after each episode."""
        for _ in range(count):
            yield self.reset() if self.ended else self.step(self.action_space.sample())

    def play(self, count: int, seed: int = SEED) -> Iterator[Any]:
        """Start over. On a sound server, the same seed always gives the same results."""
        self.action_space.seed(0)
        yield self.reset(seed=seed)
        yield from self.moves(count)


@dataclass(frozen=True)
class Subject:
    """The server and the environment under test."""

    settings: Check
    forms: Sequence[pb.Form]
    program: pb.Program = pb.PROGRAM_UNSPECIFIED

    def request(self, form: pb.Form = pb.FORM_SINGLE, render_mode: str = "", **fields: Any) -> pb.SessionRequest:
        request = pb.OpenRequest(env_id=self.settings.env, form=form, **fields)
        rendering = {"render_mode": render_mode} if render_mode else {}
        if arguments := dict(map(parse_argument, self.settings.env_args)) | rendering:
            encode_value(arguments, request.arguments)
        for name, arguments in map(parse_wrapper, self.settings.wrappers):
            request.wrappers.add(name=name, arguments=encode_value(arguments))
        return pb.SessionRequest(open=request)

    @contextlib.contextmanager
    def open(
        self, form: pb.Form = pb.FORM_SINGLE, *, unless: Sequence[int] = (), **fields: Any
    ) -> Iterator[CheckedEnv]:
        """A refusal with one of the codes in `unless` skips the check."""
        request = self.request(form, **fields)
        with Probe(self.settings) as probe:
            response = probe.exchange(request)
            if response.error.code in unless:
                raise Skipped(response.error.message)
            yield CheckedEnv(probe, succeeded(request, response).open)


def read_observation(result: pb.ResetResponse | pb.StepResponse, space: gymnasium.Space[Any]) -> Any:
    observation = decode_value(result.observation)
    # Gymnasium would cast a list or a narrower tensor, and clients give their users just what was sent.
    held = f" of dtype {observation.dtype} and shape {observation.shape}" if isinstance(observation, np.ndarray) else ""
    typed = not isinstance(space, gymnasium.spaces.Box) or getattr(observation, "dtype", None) == space.dtype
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(TypeError, ValueError, KeyError, IndexError):
        if typed and space.contains(observation):
            return observation
    raise Failed(f"the observation {observation!r:.200}{held} is outside {space}")


def fingerprint(result: Any) -> int:
    """Equal for results that are equal bit for bit and type for type, and small however large the frames are."""
    return hash(encode_value(result).SerializeToString())


def require_same(first: Sequence[int], second: Sequence[int], otherwise: str) -> None:
    for index, (one, other) in enumerate(zip(first, second, strict=True)):
        require(one == other, f"{otherwise} (first at request {index + 1})")
