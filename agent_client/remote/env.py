"""One remote environment, as a `gymnasium.Env`."""

import functools
from collections.abc import Callable
from typing import Any, SupportsFloat

import gymnasium

from agent_client.errors import InputError, ProtocolError
from agent_client.remote import requests
from agent_client.remote.description import describe
from agent_client.remote.results import only
from agent_client.remote.session import Session
from agent_client.remote.snapshot import Snapshot, reopen, take
from env_service.wire.tensors import Budget
from env_service.wire.values import decode_dict, decode_value


class RemoteEnv(gymnasium.Env[Any, Any]):
    """Made by `agent_client.make`. Like any environment, it is for one thread at a time."""

    def __init__(self, session: Session, remake: Callable[..., gymnasium.Env[Any, Any]]) -> None:
        self.stats = session.stats
        self._session = session
        described = describe(self._session.opened, remake)
        self.observation_space, self.action_space = described.observation_space, described.action_space
        self.metadata, self.render_mode, self.spec = described.metadata, described.render_mode, described.spec
        if described.reward_space is not None:
            self.reward_space = described.reward_space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        result, budget = self._session.exchange(requests.reset([seed], options)).reset, Budget()
        return decode_value(result.observation, budget), decode_dict(result.info, budget, name="The info")

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Raises EpisodeLost if the episode did not survive the loss of its worker or server."""
        result, budget = self._session.exchange(requests.step(action)).step, Budget()
        return (
            decode_value(result.observation, budget),
            decode_value(result.reward, budget),
            decode_value(result.terminated, budget),
            decode_value(result.truncated, budget),
            decode_dict(result.info, budget, name="The info"),
        )

    def render(self) -> Any:
        return only(self._session.exchange(requests.render()).render.frames)

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """Call a method on the server, or read an attribute that is not one. The operator must allow the name."""
        return only(self._session.exchange(requests.call(name, args, kwargs)).call.results)

    def get_attr(self, name: str) -> Any:
        """Read an attribute on the server. A method comes back as a function that calls it there."""
        result = self._session.exchange(requests.call(name, (), {}, peek=True)).call
        return functools.partial(self.call, name) if result.is_method else only(result.results)

    def set_attr(self, name: str, value: Any) -> None:
        self._session.exchange(requests.set_attr(name, [value]))

    def get_wrapper_attr(self, name: str) -> Any:
        if hasattr(self, name):
            return getattr(self, name)
        try:
            return self.get_attr(name)
        except (InputError, ProtocolError) as error:
            raise AttributeError(str(error)) from None

    def has_wrapper_attr(self, name: str) -> bool:
        try:
            self.get_wrapper_attr(name)
        except AttributeError:
            return False
        return True

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        if hasattr(self, name):
            setattr(self, name, value)
        elif force or self.has_wrapper_attr(name):
            self.set_attr(name, value)
        else:
            return False
        return True

    def snapshot(self) -> Snapshot:
        """Capture this moment. It costs no round trip."""
        return take([self._session])

    def restore(self, snapshot: Snapshot) -> Any:
        """Go to a snapshot's moment and return its observation, or raise SnapshotError and stay as before."""
        (self._session,), _ = reopen(snapshot, [self._session])
        return decode_value(self._session.observation)

    def close(self) -> None:
        self._session.close()
