"""A session whose vector may be spread.

The worker forks itself, so each part starts from the very state that the whole had, whatever the environments are.
Every part gets each request whole, and answers for its own run of slots. The client's journal is that of one session,
so a rebuild needs to know nothing of the split.
"""

import contextlib
import functools
import itertools
import random
import time
from typing import Any

from env_service.host.catalog import Catalog
from env_service.host.cpus import usable_cpus
from env_service.host.fork_safety import ForkSafety
from env_service.host.frames import Kind
from env_service.host.front import Front, HungUp
from env_service.host.layouts.many import Many
from env_service.host.resources import shortage
from env_service.host.session import WorkerSession
from env_service.host.spread.forks import Fork
from env_service.host.spread.joining import join_answers
from env_service.host.spread.planner import Planner
from env_service.host.spread.sharing import SharedState
from env_service.wire.link import Frame, Link
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.values import parse

_MOST_WATCHING = 0.25  # of a step in one process. Two parts save at most half of it.


class SpreadingSession(WorkerSession):
    def __init__(self, catalog: Catalog, front: Front) -> None:
        super().__init__(catalog, front.still_busy)
        self._front = front
        self._permissions = catalog.permissions
        self._planner: Planner | None = None
        self._forks: list[Fork] = []
        self._shared: SharedState | None = None
        """None for environments that are known to share nothing."""

    def answer(self, payload: bytes) -> Frame:
        if self._forks:
            return self._answer_together(payload)
        if self.group is None:
            return self._open_and_prepare(payload)
        if self._planner is None:
            return super().answer(payload)
        self._planner.begin()
        answer = super().answer(payload)
        if answer.kind == Kind.DONE and self._shared:
            with contextlib.suppress(Exception):  # A `restore` has brought that of another process.
                self._shared.watch_from_now()
        if answer.kind == Kind.STEPPED and (parts := self._planner.parts_after_step()) > 1:
            seconds, self._planner = self._planner.step_seconds, None
            if self._can_watch_shared_state(seconds):
                self._spread(min(parts, self._permissions.workers))
        return _as_a_part(answer, self.group.count) if self._forks else answer

    def close(self) -> None:
        for fork in self._forks:
            fork.dismiss()
        super().close()
        deadline = time.monotonic() + self._permissions.step_timeout
        for fork in self._forks:
            fork.join(deadline)

    def _open_and_prepare(self, payload: bytes) -> Frame:
        request = parse(pb.SessionRequest, payload).open
        if not (request.accept_parts and min(request.num_envs, self._permissions.workers) > 1):
            return super().answer(payload)
        self._safety = ForkSafety(self._front.descriptors)
        answer, group = super().answer(payload), self.group
        if (
            isinstance(group, Many)
            and answer.kind != Kind.FAILED
            and not (self._permissions.realtime or group.external)
        ):
            with contextlib.suppress(Exception):  # State that cannot be read cannot be watched either.
                if not all(slot.plain for slot in group.slots):
                    self._shared = SharedState(group)
                    if group.timeline.shared.search.libraries and not self._permissions.trusts(group.timeline.env_id):
                        return answer
                self._planner = Planner(group.count, usable_cpus())
        return answer

    def _can_watch_shared_state(self, step_seconds: float) -> bool:
        assert self.group is not None
        if (shared := self._shared) is None:
            return True
        # More than once, because the first looks are slower than those that a spread vector would take.
        if any(shared.has_changed() for _ in range(3)) or shared.seconds > _MOST_WATCHING * step_seconds:
            return False
        return self._permissions.trusts(self.group.timeline.env_id) or not shared.is_partly_hidden()

    def _spread(self, parts: int) -> None:
        group = self.group
        assert isinstance(group, Many)
        if group.timeline.shared.changing or self._safety.hazard() or shortage():
            return
        self._front.flush_output()  # or else each fork would repeat what is buffered
        ends = [group.count * part // parts for part in range(parts + 1)]
        kept, group.timeline.parts = group.count, parts
        # From the last part, so that the worker keeps the slots of any fork that the system refuses.
        with contextlib.suppress(OSError):
            for start, stop in reversed(list(itertools.pairwise(ends[1:]))):
                self._forks.insert(0, Fork(functools.partial(self._serve_part, slice(start, stop), random.getstate())))
                kept = start
        if self._forks:
            group.keep(slice(kept))
            self._front.send(Frame(Kind.SPREAD, steps=len(self._forks)))

    def _serve_part(self, span: slice, random_state: tuple[Any, ...], worker: Link) -> None:
        assert isinstance(self.group, Many)
        random.setstate(random_state)  # Python reseeds it in a fork, which would look like a change.
        while self._forks:
            self._forks.pop().link.close()
        self._front.replace_with(worker)
        self.group.keep(span)
        try:
            with contextlib.suppress(HungUp, EOFError, ConnectionError):
                while True:
                    self._front.send(self._answer_part(self._front.receive().payload))
        finally:
            self._front.leave()
            self.close()
            self._front.flush_output()

    def _answer_together(self, payload: bytes) -> Frame:
        for fork in self._forks:
            fork.ask(payload)
        answers = [self._front.unless_hung_up(self._answer_part(payload))]
        answers += [fork.answer(self._front.still_busy) for fork in self._forks]
        if any(answer.kind == Kind.SHARING for answer in answers):
            return _start_over("its environments began to share state, and need one process again")
        refused = any(answer.kind == Kind.FAILED and not answer.seat for answer in answers)
        if refused and any(answer.kind == Kind.STEPPED or answer.steps for answer in answers):
            return _start_over("only some of its environments took a step")
        return join_answers(answers, self._permissions.max_message_bytes)

    def _answer_part(self, payload: bytes) -> Frame:
        assert self.group is not None
        kind, _, steps, episodes, response = super().answer(payload)
        if self._shared and self._shared.has_changed():
            return Frame(Kind.SHARING)
        if not self.group.changed:  # Another part may have been, and a journal takes all the checksums or none.
            progress = pb.Progress(checksums=[slot.checksum for slot in self.group.slots])
            response += pb.SessionResponse(progress=progress).SerializeToString()
        return Frame(kind, self.group.changed, steps, episodes, response)


def _start_over(cause: str) -> Frame:
    """In place of results that depend on the split. The client rebuilds the session, and asks again."""
    error = pb.Error(code=pb.ERROR_CODE_UNAVAILABLE, message=cause)
    return Frame(Kind.FAILED, payload=pb.SessionResponse(error=error).SerializeToString())


def _as_a_part(answer: Frame, slots: int) -> Frame:
    """This tells the client that it must check the next step's actions itself."""
    response = pb.SessionResponse.FromString(answer.payload)
    whole = pb.StepResponse(parts=[response.step])
    whole.parts[0].slots = slots
    response.step.CopyFrom(whole)
    return answer._replace(payload=response.SerializeToString())
