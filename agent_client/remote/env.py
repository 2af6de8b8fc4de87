"""One remote environment, as a `gymnasium.Env`."""

import contextlib
import functools
import warnings
from collections.abc import Callable
from typing import Any, SupportsFloat

import gymnasium
import numpy as np

from agent_client.errors import EncodeError, EpisodeLost, InputError, ProtocolError, RemoteError, StepwireError
from agent_client.remote import requests
from agent_client.remote.attributes import Refusals, RemoteObject, is_refusal, read_only
from agent_client.remote.description import describe
from agent_client.remote.episodes import EpisodeCounter
from agent_client.remote.results import only
from agent_client.remote.session import Session
from agent_client.remote.snapshot import Snapshot, reopen, take
from env_service.wire.lost import lost_step
from env_service.wire.tensors import Budget
from env_service.wire.v1.value_pb2 import Value
from env_service.wire.values import decode_dict, decode_value


class RemoteEnv(gymnasium.Env[Any, Any]):
    """Made by `agent_client.make`. Like any environment, it is for one thread at a time.

    An attribute that it does not have itself is read from the environment on the server, if the operator allows it.
    """

    def __init__(
        self, session: Session, remake: Callable[..., gymnasium.Env[Any, Any]], *, truncate_lost: bool = False
    ) -> None:
        self.stats = session.stats
        self._counter = EpisodeCounter(self, session)
        described = describe(session.opened, remake)
        self.observation_space, self.action_space = described.observation_space, described.action_space
        self.metadata, self.render_mode, self.spec = described.metadata, described.render_mode, described.spec
        if described.reward_space is not None:
            self.reward_space = described.reward_space
        self._truncate_lost = truncate_lost
        self._refusals = Refusals(session.opened)
        self._stand_ins: dict[str, bool] = {}  # the names that stay methods (True) or objects on the server
        self._rng_is_behind = False
        self._adopt(session)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        result, budget = self._session.exchange(requests.reset([seed], options)).reset, Budget()
        self._rng_is_behind |= seed is not None and self._session.opened.addresses_slots
        self._counter.reset()
        return self._see(result.observation, budget), decode_dict(result.info, budget, name="The info")

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Raises EpisodeLost if the episode did not survive the loss of its worker or server, or else truncates it."""
        try:
            result, budget = self._session.exchange(requests.step(action)).step, Budget()
        except EpisodeLost:
            self._counter.lose()
            if not self._truncate_lost:
                raise
            return lost_step(decode_value(self._session.observation))
        observation, reward = self._see(result.observation, budget), decode_value(result.reward, budget)
        terminated, truncated = decode_value(result.terminated, budget), decode_value(result.truncated, budget)
        if self._counter.is_watched:
            self._counter.step([reward], [terminated or truncated])
        return observation, reward, terminated, truncated, decode_dict(result.info, budget, name="The info")

    @property
    def np_random(self) -> np.random.Generator:
        """The client's own. Its first use after a seeded reset makes it a copy of the environment's."""
        generator = super().np_random
        if self._rng_is_behind:
            with contextlib.suppress(InputError, ProtocolError, RemoteError, TypeError, ValueError):  # another kind
                generator.bit_generator.state = self.get_attr("np_random.bit_generator.state")
            self._rng_is_behind = False
        return generator

    @np_random.setter
    def np_random(self, value: np.random.Generator) -> None:
        self._np_random, self._np_random_seed, self._rng_is_behind = value, -1, False

    def render(self) -> Any:
        return only(self._session.exchange(requests.render()).render.frames)

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """Call a method on the server, or read an attribute that is not one. The operator must allow the name."""
        result = self._session.exchange(requests.call(name, args, kwargs)).call
        for position, array in enumerate(args):
            if position in result.filled:
                array[...] = decode_value(result.filled[position])
        return only(result.results)

    def get_attr(self, name: str) -> Any:
        """Read an attribute on the server. A method comes back as a function that calls it there."""
        result = self._session.exchange(requests.call(name, (), {}, peek=True)).call
        return functools.partial(self.call, name) if result.is_method else only(result.results)

    def set_attr(self, name: str, value: Any) -> None:
        self._session.exchange(requests.set_attr(name, [value]))
        self._stand_ins.pop(name, None)

    def __getattr__(self, name: str) -> Any:
        try:
            return read_only(self._look_up(name))
        except EncodeError as error:  # An older server has no stand-ins.
            raise AttributeError(str(error)) from None

    def __setattr__(self, name: str, value: Any) -> None:
        """This is the outermost layer as well as `unwrapped`, and an assignment to the first must not change a game."""
        if "_session" in vars(self) and not self._is_own(name) and self._is_on_server(name):
            remedy = f"To set the environment's, call set_wrapper_attr({name!r}, value)."
            warnings.warn(f"{self._session.opened.env_id}: {name} is set only on the client. {remedy}", stacklevel=2)
        super().__setattr__(name, value)

    def get_wrapper_attr(self, name: str) -> Any:
        """An array from the server is a copy that may be written to, and then set."""
        return getattr(self, name) if self._is_own(name) else self._look_up(name)

    def has_wrapper_attr(self, name: str) -> bool:
        return hasattr(self, name)

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        if self._is_own(name):
            setattr(self, name, value)
        elif force or hasattr(self, name):
            self.set_attr(name, value)
        else:
            return False
        return True

    def snapshot(self) -> Snapshot:
        """Capture this moment. It costs no round trip."""
        return take([self._session])

    def restore(self, snapshot: Snapshot) -> Any:
        """Go to a snapshot's moment and return its observation, or raise SnapshotError and stay as before."""
        (session,), _ = reopen(snapshot, [self._session])
        self._adopt(session)
        self._counter.lose()
        return decode_value(session.observation)

    def close(self) -> None:
        self._session.close()

    def _adopt(self, session: Session) -> None:
        if self._truncate_lost:  # Until the step that truncates it, the rest is asked of the episode that replaced it.
            session.refused_when_lost = ("step",)
        vars(self)["_session"] = session

    def _is_own(self, name: str) -> bool:
        return name in vars(self) or hasattr(type(self), name)

    def _is_on_server(self, name: str) -> bool:
        if name.startswith("__") or not self._session.opened.addresses_slots:
            return False
        try:
            self._session.exchange(requests.look_up(name))
        except StepwireError as error:
            return is_refusal(error)
        return True

    def _look_up(self, name: str) -> Any:
        if name.startswith("__") or "_session" not in vars(self):
            raise AttributeError(name)
        if (is_method := self._stand_ins.get(name)) is None:
            with self._refusals.as_attribute_errors(name, stacklevel=5):
                result = self._session.exchange(requests.look_up(name)).call
            if not (result.is_method or result.is_object):
                return only(result.results)
            # Any other object may have become None by the next look, as MiniGrid's `carrying` does.
            if (is_method := result.is_method) or name == "ale":
                self._stand_ins[name] = is_method
        return functools.partial(self.call, name) if is_method else RemoteObject(self, name)

    def _see(self, observation: Value, budget: Budget) -> Any:
        self._session.observation = observation
        return decode_value(observation, budget)
