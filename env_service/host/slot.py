"""One environment, with the marks and the checksum that let a client rebuild it elsewhere.

A mark is a version byte and a serialised dict. Clients keep marks in snapshots, so every version stays readable.

    generator   `np_random` just before the episode's reset
    carried     the saver's state just before that reset, if it cannot save at any time
    seed, options
    inherits    the episode depends on earlier ones, in a way that nothing can save
    changes     the attributes set and the methods called with arguments, the newest of each name
    saved       if the saver can save at any time: (state, generator, time limits' counts, checksum, observation)
"""

import copy
from typing import Any

from env_service.host.checksum import fold, fold_step
from env_service.host.policy import Policy
from env_service.host.savers import find_saver, load_clocks, load_generator, physics_world, save_clocks, save_generator
from env_service.wire.errors import InputError, StepwireError
from env_service.wire.v1.value_pb2 import Value
from env_service.wire.values import decode_dict, encode_value, parse

_MARK_VERSION = b"\x01"
_STEPS_BETWEEN_MARKS = 128


class Slot:
    def __init__(self, index: int, env: Any, policy: Policy, marks: list[tuple[int, dict[str, Any], bool]]) -> None:
        """Each new mark is appended to `marks`, with this index and whether it precedes the request in hand."""
        self.index = index
        self.env = env
        self.started = False
        self.ended = False
        self.observation: Any = None
        self.checksum = 0
        self._policy = policy
        self._marks = marks
        self._saver = find_saver(env)
        self._origin: dict[str, Any] = {}
        self._changes: dict[tuple[str, bool], Any] = {}
        self._steps_to_mark = -1

    def reset(self, seed: Any = None, options: Any = None) -> Any:
        """Start an episode and return its info."""
        origin: dict[str, Any] = {"generator": save_generator(self.env)}
        if self._saver and not self._saver.any_time and (self.started or not hasattr(self.env.unwrapped, "save_state")):
            origin["carried"] = copy.deepcopy(self._saver.save())
        if seed is not None or options is not None:
            origin |= {"seed": seed, "options": copy.deepcopy(options)}
        used_world = physics_world(self.env) if self.started and not self._saver else None
        self.observation, info = self.env.reset(seed=seed, options=options)
        if used_world is not None and used_world is physics_world(self.env):
            origin["inherits"] = True
        self.started, self.ended = True, False
        self.checksum = fold(info, fold(self.observation, 0))
        self._origin = origin
        self._mark(before_request=False)
        return info

    def step(self, action: Any) -> tuple[Any, Any, Any, Any, Any]:
        if self._steps_to_mark == 0:
            # From before the step, so that a rebuild replays at least one step and has something to compare.
            self._mark(before_request=True)
        self._steps_to_mark -= 1
        result: tuple[Any, Any, Any, Any, Any] = self.env.step(action)
        self.observation = result[0]
        self.checksum = fold_step(result, self.checksum)
        return result

    def reset_part(self, seed: Any, options: dict[str, Any]) -> Any:
        """Reset some games of a batched form. The others go on, so this is no point to rebuild from."""
        self.observation, info = self.env.reset(seed=seed, options=options)
        self.checksum = fold((self.observation, info), self.checksum)
        return info

    def get(self, name: str) -> Any:
        return self.env.get_wrapper_attr(name) if hasattr(self.env, "get_wrapper_attr") else getattr(self.env, name)

    def set(self, name: str, value: Any) -> None:
        self._remember(name, False, value)
        if hasattr(self.env, "set_wrapper_attr"):
            self.env.set_wrapper_attr(name, value)
        else:
            setattr(self.env, name, value)

    def call(self, name: str, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        if arguments or keywords:
            self._remember(name, True, (arguments, keywords))
        return self.get(name)(*arguments, **keywords)

    def rebuild(self, state: bytes) -> None:
        """Bring a new environment to a mark. The mark comes from a client, and gets the checks that requests get."""
        if state[:1] != _MARK_VERSION:
            raise InputError("its mark was made by a newer version of stepwire, or by another kind of server")
        mark = decode_dict(parse(Value, state[1:]), name="A mark")
        if mark.get("options") is not None:
            self._policy.check_arguments(mark["options"], "option")
        if "carried" in mark:
            self.env.reset()
            self._load(mark["carried"])
        self._apply(mark.get("changes", {}))
        load_generator(self.env, mark["generator"])
        self.reset(mark.get("seed"), mark.get("options"))
        if "saved" in mark:
            saved, generator, clocks, self.checksum, self.observation = mark["saved"]
            self._load(saved)
            load_generator(self.env, generator)
            load_clocks(self.env, clocks)
        if mark.get("inherits"):
            raise StepwireError("its physics keeps state from earlier episodes")
        if self._policy.realtime:
            raise StepwireError("a game that runs in real time cannot be replayed")

    def _mark(self, *, before_request: bool) -> None:
        mark = self._origin | {"changes": dict(self._changes)} if self._changes else self._origin
        if self._saver and self._saver.any_time:
            self._steps_to_mark = _STEPS_BETWEEN_MARKS
            state = (self._saver.save(), save_generator(self.env), save_clocks(self.env), self.checksum)
            mark = mark | {"saved": copy.deepcopy((*state, self.observation))}
        self._marks.append((self.index, mark, before_request))

    def _load(self, state: Any) -> None:
        if self._saver is None:
            raise StepwireError("this server's environment has no load_state")
        expected = fold(state, 0)
        self._saver.load(state)
        if self._saver.any_time and fold(self._saver.save(), 0) != expected:
            raise StepwireError("save_state does not return what load_state was given")

    def _remember(self, name: str, is_call: bool, value: Any) -> None:
        self._changes.pop((name, is_call), None)
        self._changes[name, is_call] = copy.deepcopy(value)

    def _apply(self, changes: dict[tuple[str, bool], Any]) -> None:
        for (name, is_call), value in changes.items():
            self._policy.check_attribute(name, write=True)
            if not is_call:
                self.set(name, value)
                continue
            try:
                self.call(name, *value)
            except Exception:
                # A query that needs a running episode, or a call that failed the first time too. If it did change
                # the environment, the checksums will differ.
                continue


def encode_mark(mark: dict[str, Any], compress: bool) -> bytes:
    return _MARK_VERSION + encode_value(mark, name="The environment's state", compress=compress).SerializeToString()
