"""Marks for any environment: they carry whatever outlives a reset, and say what they could not.

A walk costs more than a small environment's whole episode. So if the client allows it, most resets get no mark, and a
replay runs through several episodes. For the families that are marked at every reset, the first mark in mid-episode is
due after 0.1 s for each environment, and 2 s at most.
"""

import copy
import math
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from xxhash import xxh3_64_intdigest

from env_service.host.recovery.marker import STEPS_BETWEEN_SAVES, VERSION_2, Mark, Marker, listed
from env_service.host.recovery.timeline import Timeline
from env_service.host.state import atari
from env_service.host.state.classes import label_of, may_seed_itself
from env_service.host.state.env_state import EnvState
from env_service.host.state.families import KEEP_NO_GLOBAL_STATE, family_of, saves_itself
from env_service.host.state.image import Image, Node
from env_service.host.state.natives import EMULATOR
from env_service.wire.errors import EncodeError, EpisodeLost

if TYPE_CHECKING:
    from env_service.host.slot import Slot


class WalkingMarker(Marker):
    def __init__(self, slot: "Slot", layers: list[Any], timeline: Timeline) -> None:
        super().__init__(slot, layers, timeline)
        timeline.shared.admit(layers)
        self.sees_every_step = True
        self._saves = any(map(saves_itself, layers))
        self._history = "new"
        self._hidden: list[str] = []
        self._rebuilding = False
        self._noted: dict[str, Node] = {}
        self._walked: tuple[Image, float] | None = None
        # Resets go without a mark only while they are like the marked one, which a rebuild shows to be repeatable.
        self._marked_seeded: bool | None = None
        self._next_seconds = self._next_logged = 0.0

    @property
    def state(self) -> EnvState:
        if self._state is None:
            getattr(self._slot.env.unwrapped, "np_random", None)  # which makes it, so that a first mark has it
            self._state = EnvState(self._layers, self._slot, self._timeline.shared.allowed, self._timeline.shared)
        return self._state

    def before_reset(self, seed: Any, options: Any) -> Mark | None:
        self.take_turn()
        history = self._history
        self._history = "seeded" if seed is not None or history == "seeded" else "used"
        if self._state and not self._rebuilding and not self._reset_needs_mark(seed):
            return None
        origin: Mark = {"seed": seed, "options": copy.deepcopy(options), "history": history}
        self._walked = None
        if EMULATOR in family_of(self._layers[-1]).completes:
            atari.stop_recording(self._layers[-1])
        try:
            state, started = self.state, time.perf_counter()
            image = state.capture(observation=False, watch=self._watches)
            origin["before"], _ = state.carry(image, self._timeline.max_state_bytes)
            self._walked = image, time.perf_counter() - started
        except EncodeError:
            raise
        except Exception as error:  # The environment must work even if it cannot be recovered.
            origin["unreadable"] = f"{type(error).__name__}: {error}"
        return origin

    def after_reset(self, origin: Mark | None) -> None:
        if origin is not None:
            self._mark_reset(origin)
        slow = origin and origin["seed"] is not None and family_of(self._layers[-1]).slow_to_seed
        self.due = self._timeline.seconds + (0 if slow else self._interval) if self._after_reset else math.inf
        self._steps_to_save = STEPS_BETWEEN_SAVES if self._saves else -1

    def before_step(self) -> None:
        timeline = self._timeline
        due = self._steps_to_save == 0 or timeline.seconds >= self.due or self._is_behind
        if self._steps_to_save == 0:
            self._steps_to_save = STEPS_BETWEEN_SAVES
        if due and self._after_reset and not timeline.replaying:
            try:
                if self._mark_mid_episode():
                    self._marked_seeded = None
            except EncodeError:
                raise
            except Exception:  # The reset's mark still holds.
                self._after_reset, self.due = None, math.inf
        self._steps_to_save -= 1
        self.take_turn()

    def take_turn(self) -> None:
        """Note the global state that this slot finds or, in a replay, put it back."""
        timeline, index = self._timeline, self._slot.index
        if self._rebuilding:
            return
        if not timeline.replaying:
            if timeline.shared.changing:
                timeline.notes[index].append(timeline.shared.write_note(self._noted))
            return
        timeline.last_turn = timeline.position, index
        if notes := timeline.notes.get(index):
            if differing := timeline.shared.follow_note(notes.pop(0), self._noted):
                self._slot.failure = f"the vector shares {listed(differing)}, which cannot be carried"
        elif self.changing:
            self._slot.failure = f"the vector shares {listed(self.changing)}, and its log has no notes"

    def expect_mark(self) -> None:
        self._marked_seeded = None

    def rebuild(self, mark: Mark) -> None:
        self._rebuilding = True
        try:
            if "history" in mark:
                self._rebuild(mark)
            else:
                _ = self.state  # while the environment is as it was made
                super().rebuild(mark)
        finally:
            self._rebuilding = False
            self.changing = [str(name) for name in mark.get("changing", ())]

    def _rebuild(self, mark: Mark) -> None:
        slot, seed, options, changes = self._slot, mark["seed"], mark["options"], mark.get("changes", ())
        if "unreadable" in mark:
            slot.take(changes)
            raise EpisodeLost(f"its state cannot be read ({mark['unreadable']}). Give it save_state and load_state")
        state, self._history, quick = self.state, mark["history"], not family_of(self._layers[-1]).slow_to_seed
        if mark["history"] != "new" or not slot.can_take(changes):
            # So that its parts exist, and are linked as the original's were.
            slot.env.reset(seed=0 if quick and mark["history"] == "seeded" else None, options=copy.deepcopy(options))
            slot.started = mark["history"] != "new"
            self._render_if(mark)
        slot.take(changes)
        state.put(mark["before"], observation=False)
        slot.reset(seed if quick or "now" not in mark else None, options)
        self._history = "seeded" if seed is not None else self._history
        if "now" in mark:
            self._go_to(mark)
        elif not self._timeline.permissions.trusts(self._timeline.env_id):
            self._require_proof(mark)

    def _require_proof(self, mark: Mark) -> None:
        remedy = f"Give it save_state and load_state or, if that has no effect on play, --trust {self._timeline.env_id}"
        if hidden := mark.get("hidden") or self._origin.get("hidden"):
            self._hidden = list(map(str, mark.get("hidden", ())))
            cause = f"{listed(hidden)} cannot be read, and may hold state from earlier episodes or from chance"
            raise EpisodeLost(f"{cause}. {remedy}")
        if self._after_reset is None:
            raise EpisodeLost(f"its state cannot be read ({self._origin['unreadable']})")
        pixels = _pixels(self._after_reset, mark.get("pixels", ()))
        repainted = [path for path, expected in mark.get("pixels", {}).items() if pixels.get(path) != expected]
        if differing := self._after_reset.differences(mark["after"]) + repainted:
            raise EpisodeLost(f"the same reset left another {listed(differing)}. {remedy}")

    def _reset_needs_mark(self, seed: Any) -> bool:
        timeline = self._timeline
        if timeline.replaying:
            return False
        overdue = timeline.seconds >= self._next_seconds or timeline.logged >= self._next_logged
        return overdue or self._saves or self._is_behind or self._marked_seeded != (seed is not None)

    def _mark_reset(self, origin: Mark) -> None:
        timeline, more, started = self._timeline, {}, time.perf_counter()
        self._origin, self._after_reset = origin, None
        if self._walked:
            (before, seconds), self._walked = self._walked, None
            started -= seconds
            try:
                after = self.state.capture(observation=True, watch=self._watches)
            except EncodeError:
                raise
            except Exception as error:
                origin["unreadable"] = f"{type(error).__name__}: {error}"
            else:
                self._after_reset, origin["after"] = after, after.fingerprint()
                if self._may_play_on_surfaces:
                    kept = set(map(id, before.surfaces.values()))
                    origin["pixels"] = _pixels(after, [path for path, it in after.surfaces.items() if id(it) in kept])
                if hidden := self._find_hidden(before, after, origin):
                    origin["hidden"] = hidden
                # Its `save_state` may hold what the reset drew from a generator that is out of reach.
                elif self._saves and EMULATOR not in after.partial and (now := self._moment(after, None)):
                    more["now"] = now
        self._add(VERSION_2, more | {"rendered": self._slot.rendered} | self._extras(), before_request=False)
        self._interval = timeline.interval(time.perf_counter() - started)
        self._marked_seeded = origin["seed"] is not None
        self._next_seconds = timeline.seconds + self._interval
        self._next_logged = timeline.logged + timeline.log_between_marks

    def _find_hidden(self, before: Image, after: Image, origin: Mark) -> list[str]:
        """The opaque objects that may bring something into this episode that a rebuild would lack."""
        kept = {id(held) for held in before.opaque.values()}
        outliving = {path for path, held in after.opaque.items() if id(held) in kept}
        first, seeded = origin["history"] == "new", origin["seed"] is not None
        if self._timeline.slots > 1 and (shared := outliving & self._timeline.shared.baseline.opaque.keys()):
            return _named(after, shared)
        if not first:  # One that is replaced only now and then, as a used-up iterator is, stays on this list.
            self._hidden = _named(after, outliving) or self._hidden
        if seeded:
            return [] if self._slot.seed_forgets else self._hidden
        return self._hidden or _named(after, {p for p, held in after.opaque.items() if may_seed_itself(type(held))})

    @property
    def _may_play_on_surfaces(self) -> bool:
        """Until an environment has rendered, what it paints may be part of the game."""
        return (
            not self._slot.rendered and type(self._layers[-1]).__module__.partition(".")[0] not in KEEP_NO_GLOBAL_STATE
        )

    @property
    def _watches(self) -> bool:
        return self._timeline.slots > 1 and not self._timeline.replaying

    @property
    def _is_behind(self) -> bool:
        """Whether notes have begun since its last mark, which is then of no use."""
        return len(self.changing) != len(self._timeline.shared.changing)

    def _extras(self) -> Mark:
        self.changing, self._noted = sorted(self._timeline.shared.changing), {}
        return {"changing": self.changing}


def _pixels(image: Image, paths: Iterable[str]) -> dict[str, int]:
    return {path: xxh3_64_intdigest(image.surfaces[path].get_buffer().raw) for path in paths if path in image.surfaces}


def _named(image: Image, paths: set[str]) -> list[str]:
    return [f"{path} ({label_of(type(held))})" for path, held in image.opaque.items() if path in paths]
