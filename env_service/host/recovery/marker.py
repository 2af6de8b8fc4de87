"""Makes a slot's marks, and brings a new environment to one.

A mark is a version byte and a serialised dict. Clients keep marks in snapshots, so every version stays readable.

    seed, options   of the reset that a rebuild starts with
    changes         the attributes set and the methods called, as (name, is a call, value)

Version 1 is for environments of which nothing but `np_random`, or a saver's state, outlives a reset:

    generator       `np_random` just before that reset
    saved           from a saver, at the mark's own moment: (state, generator, time limits, checksum, observation)
    carried         only read: a saver's state just before the reset
    inherits        only read: the episode depends on earlier ones, in a way that nothing saved

Version 2 adds images (see `state/image.py`):

    before          the state just before the reset, in place of `generator`
    after           the fingerprint just after it
    pixels          a hash, just after it, of each pygame surface that outlived it, if the environment never rendered
    hidden          what outlived a reset and could not be read, if anything did
    history         "new", "used" or "seeded": whether the environment had been reset before, and with a seed
    rendered        it had rendered, so its attributes may speak of a window that a new one has yet to make
    now             at the mark's own moment: (state, fingerprint, checksum, Atari's latest frames or None)
    changing        the global roots for which a vector's turns have notes
"""

import copy
import math
import time
from typing import TYPE_CHECKING, Any

from env_service.host.checksum import fold
from env_service.host.recovery.plain_state import find_saver, load_clocks, load_generator, save_clocks, save_generator
from env_service.host.recovery.timeline import Timeline
from env_service.host.state import atari
from env_service.host.state.env_state import EnvState
from env_service.host.state.families import family_of
from env_service.host.state.image import Image
from env_service.host.state.natives import EMULATOR
from env_service.wire.errors import EpisodeLost

if TYPE_CHECKING:
    from env_service.host.slot import Slot

VERSION_1, VERSION_2 = b"\x01", b"\x02"
STEPS_BETWEEN_SAVES = 128

_FIRST_INTERVAL_SECONDS = 0.1  # for each slot: longer than most plain episodes, which then need no walk
_LONGEST_FIRST_INTERVAL_SECONDS = 2.0

Mark = dict[str, Any]


class Marker:
    """For plain environments: a cheap mark at every reset, and a walk only in an episode that has grown long."""

    def __init__(self, slot: "Slot", layers: list[Any], timeline: Timeline) -> None:
        self.due = math.inf
        """The timeline's seconds at which the episode should get another mark."""
        self.changing: list[str] = []
        """The global roots that were changing at its newest mark."""
        self._slot, self._layers, self._timeline = slot, layers, timeline
        self._saver = find_saver(slot.env)
        self.sees_every_step = self._saver is not None
        """Otherwise `before_step` is called only once a mark is due."""
        self._steps_to_save = -1
        self._interval = min(_FIRST_INTERVAL_SECONDS * timeline.slots, _LONGEST_FIRST_INTERVAL_SECONDS)
        self._origin: Mark = {}
        self._after_reset: Image | None = None
        self._state: EnvState | None = None

    def before_reset(self, seed: Any, options: Any) -> Mark | None:
        origin: Mark = {"generator": save_generator(self._slot.env.unwrapped)}
        if seed is not None or options is not None:
            origin |= {"seed": seed, "options": copy.deepcopy(options)}
        return origin

    def after_reset(self, origin: Mark | None) -> None:
        self._origin = origin or {}
        if self._saver and self._saver.any_time:
            self._save(before_request=False)
        else:
            self._add(VERSION_1, {}, before_request=False)
            self.due = math.inf if self._timeline.permissions.realtime else self._timeline.seconds + self._interval

    def before_step(self) -> None:
        """A mark is from before its step, so that a rebuild replays at least one and has something to compare."""
        if self._steps_to_save == 0:
            self._save(before_request=True)
        elif self._timeline.seconds >= self.due and not self._timeline.replaying:
            self._mark_mid_episode()
        self._steps_to_save -= 1

    def take_turn(self) -> None:
        """Before the environment acts. A plain one has no use for global state."""

    def expect_mark(self) -> None:
        """Give the next reset a mark, as every reset of a plain environment has."""

    def rebuild(self, mark: Mark) -> None:
        slot, options = self._slot, mark.get("options")
        if "carried" in mark or not slot.can_take(mark.get("changes", ())):
            slot.env.reset(seed=None, options=copy.deepcopy(options))
        if "carried" in mark:
            self._load(mark["carried"])
        slot.take(mark.get("changes", ()))
        load_generator(slot.env.unwrapped, mark["generator"])
        slot.reset(mark.get("seed"), options)
        if "saved" in mark:
            saved, generator, clocks, slot.checksum, slot.observation = mark["saved"]
            self._load(saved)
            load_generator(slot.env.unwrapped, generator)
            load_clocks(slot.env, clocks)
        if mark.get("inherits"):
            raise EpisodeLost("it keeps hidden state from earlier episodes")
        if "now" in mark:
            self._go_to(mark)

    @property
    def state(self) -> EnvState:
        self._state = self._state or EnvState(self._layers, self._slot, self._timeline.shared.allowed, None)
        return self._state

    def _add(self, version: bytes, more: Mark, *, before_request: bool) -> None:
        mark = self._origin | more
        if changes := self._slot.changes.to_list():
            mark["changes"] = changes
        self._timeline.add_mark(self._slot.index, version, mark, before_request=before_request)

    def _save(self, *, before_request: bool) -> None:
        assert self._saver is not None
        self._steps_to_save, slot = STEPS_BETWEEN_SAVES, self._slot
        saved = self._saver.save(), save_generator(slot.env.unwrapped), save_clocks(slot.env), slot.checksum
        self._add(VERSION_1, {"saved": (*saved, slot.observation)}, before_request=before_request)

    def _load(self, state: Any) -> None:
        if self._saver is None:
            raise EpisodeLost("this server's environment has no load_state")
        expected = fold(state, 0)
        self._saver.load(state)
        if self._saver.any_time and fold(self._saver.save(), 0) != expected:
            raise EpisodeLost("save_state does not return what load_state was given")

    def _mark_mid_episode(self) -> bool:
        core, frames = self._layers[-1], None
        if EMULATOR in family_of(core).completes and (frames := atari.latest_frames(core)) is None:
            return False
        state, started = self.state, time.perf_counter()
        now = self._moment(state.capture(observation=True, watch=self._watches), frames)
        if now:
            self._add(VERSION_2, {"now": now, "rendered": self._slot.rendered} | self._extras(), before_request=True)
        self._interval = self._timeline.interval(time.perf_counter() - started)
        self.due = self._timeline.seconds + self._interval
        return bool(now)

    def _moment(self, image: Image, frames: Any) -> tuple[Any, ...] | None:
        if not self.state.holds_mid_episode(image, self._after_reset):
            return None
        carried, whole = self.state.carry(image, self._timeline.max_state_bytes)
        return (carried, image.fingerprint(), self._slot.checksum, frames) if whole else None

    def _go_to(self, mark: Mark) -> None:
        carried, expected, self._slot.checksum, frames = mark["now"]
        self._render_if(mark)
        if frames and EMULATOR in family_of(self._layers[-1]).completes:
            atari.play_frames(self._layers[-1], frames[0], frames[1][: atari.MAX_FRAMES])
        self.state.put(carried, observation=True)
        if differing := self.state.capture(observation=True).differences(expected):
            raise EpisodeLost(f"{listed(differing)} did not come back as it was saved")

    def _render_if(self, mark: Mark) -> None:
        if mark.get("rendered") and self._slot.env.render_mode and not self._slot.rendered:
            self._slot.render()

    @property
    def _watches(self) -> bool:
        return False

    def _extras(self) -> Mark:
        return {}


def listed(names: list[str]) -> str:
    return ", ".join(name[:200] for name in names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
