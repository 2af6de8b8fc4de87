"""One environment, with the marks and the checksum that let a client rebuild it elsewhere.

A mark is a version byte and a serialised dict. Clients keep marks in snapshots, so every version stays readable.

    generator   `np_random` just before the episode's reset
    carried     the saver's state just before that reset, if it cannot save at any time
    seed, options
    inherits    the episode depends on earlier ones, in a way that nothing can save
    changes     the attributes set and the methods called, as (name, is a call, value)
    saved       if the saver can save at any time: (state, generator, time limits' counts, checksum, observation)
"""

import contextlib
import copy
import operator
from collections.abc import Callable, Iterable
from typing import Any

from env_service.host.changes import Change, Changes, change
from env_service.host.checksum import fold, fold_step
from env_service.host.permissions import ClientPermissions
from env_service.host.savers import (
    deals_cards,
    find_saver,
    load_clocks,
    load_generator,
    physics_world,
    save_clocks,
    save_generator,
)
from env_service.wire.errors import InputError, StepwireError
from env_service.wire.v1.value_pb2 import Value
from env_service.wire.values import decode_dict, encode_value, parse

_MARK_VERSION = b"\x01"
_STEPS_BETWEEN_MARKS = 128
_STARTED = operator.attrgetter("started")


class Slot:
    def __init__(
        self, index: int, env: Any, permissions: ClientPermissions, on_mark: Callable[[int, dict[str, Any], bool], None]
    ) -> None:
        """`on_mark` gets this index, a mark that it must encode at once, and whether that precedes the request."""
        self.index = index
        self.env = env
        self.started = False
        self.ended = False
        self.observation: Any = None
        self.checksum = 0
        self.rebuilt_options: Any = None
        self._permissions = permissions
        self._on_mark = on_mark
        self._saver = find_saver(env)
        self._origin: dict[str, Any] = {}
        self._changes = Changes()
        self._steps_to_mark = -1

    def reset(self, seed: Any = None, options: Any = None) -> Any:
        """Start an episode and return its info."""
        core = self.env.unwrapped
        origin: dict[str, Any] = {"generator": save_generator(core)}
        if self._saver and not self._saver.any_time and (self.started or not hasattr(core, "save_state")):
            origin["carried"] = copy.deepcopy(self._saver.save())
        if seed is not None or options is not None:
            origin |= {"seed": seed, "options": copy.deepcopy(options)}
        used_world = physics_world(core) if self.started and not self._saver else None
        self.observation, info = self.env.reset(seed=seed, options=options)
        if (used_world is not None and used_world is physics_world(core)) or (seed is None and deals_cards(core)):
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
        made = change(name, False, value)
        if hasattr(self.env, "set_wrapper_attr"):
            self.env.set_wrapper_attr(name, value)
        else:
            setattr(self.env, name, value)
        self._changes.add(made)

    def call(self, name: str, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        made = change(name, True, (arguments, keywords))
        result = self.get(name)(*arguments, **keywords)
        # One that takes nothing and gives something, such as `action_masks`, is taken for a query.
        if arguments or keywords or result is None:
            self._changes.add(made)
        return result

    def rebuild(self, state: bytes) -> None:
        """Bring a new environment to a mark. The mark comes from a client, and gets the checks that requests get."""
        if state[:1] != _MARK_VERSION:
            raise InputError("its mark was made by a newer version of stepwire, or by another kind of server")
        mark = decode_dict(parse(Value, state[1:]), name="A mark")
        self._permissions.check_arguments(mark.get("options"), "option")
        self.rebuilt_options = mark.get("options")
        changes = [Change(*each) for each in mark.get("changes", ())]
        for each in changes:
            self._permissions.check_attribute(each.name, write=not each.is_call)
        # An attribute that only a reset creates would otherwise land on the outermost wrapper, and hide the real one.
        if "carried" in mark or not all(self._has(each.name) for each in changes):
            self.env.reset(seed=None, options=copy.deepcopy(self.rebuilt_options))
        if "carried" in mark:
            self._load(mark["carried"])
        for each in changes:
            self._apply(each)
        load_generator(self.env.unwrapped, mark["generator"])
        self.reset(mark.get("seed"), mark.get("options"))
        if "saved" in mark:
            saved, generator, clocks, self.checksum, self.observation = mark["saved"]
            self._load(saved)
            load_generator(self.env.unwrapped, generator)
            load_clocks(self.env, clocks)
        if mark.get("inherits"):
            raise StepwireError("it keeps hidden state from earlier episodes")
        if self._permissions.realtime:
            raise StepwireError("a game that runs in real time cannot be replayed")

    def _mark(self, *, before_request: bool) -> None:
        mark = self._origin | {"changes": changes} if (changes := self._changes.to_list()) else self._origin
        if self._saver and self._saver.any_time:
            self._steps_to_mark = _STEPS_BETWEEN_MARKS
            state = (self._saver.save(), save_generator(self.env.unwrapped), save_clocks(self.env), self.checksum)
            mark = mark | {"saved": (*state, self.observation)}
        self._on_mark(self.index, mark, before_request)

    def _load(self, state: Any) -> None:
        if self._saver is None:
            raise StepwireError("this server's environment has no load_state")
        expected = fold(state, 0)
        self._saver.load(state)
        if self._saver.any_time and fold(self._saver.save(), 0) != expected:
            raise StepwireError("save_state does not return what load_state was given")

    def _has(self, name: str) -> bool:
        try:
            self.get(name)
        except AttributeError:
            return False
        return True

    def _apply(self, made: Change) -> None:
        if not made.is_call:
            self.set(made.name, made.value)
            return
        # A call may need a running episode. If it did change the environment, the checksums will differ.
        with contextlib.suppress(Exception):
            self.call(made.name, *made.value)


def all_started(slots: Iterable[Slot]) -> bool:
    return all(map(_STARTED, slots))


def encode_mark(mark: dict[str, Any], compress: bool) -> bytes:
    return _MARK_VERSION + encode_value(mark, name="The environment's state", compress=compress).SerializeToString()
