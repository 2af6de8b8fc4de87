"""A session inside a worker: it decodes a request, lets the environments act, and encodes the response."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from env_service.host.catalog import Catalog
from env_service.host.env_group import EnvGroup
from env_service.host.failures import refusal, to_message, too_large
from env_service.host.frames import Kind
from env_service.host.layouts.batched import Batched, BatchedWorlds
from env_service.host.layouts.many import SeparateWorlds, Vector
from env_service.host.layouts.one import Parallel, Single, TurnBased
from env_service.host.recovery.replay import restore
from env_service.host.slot import Slot, all_started
from env_service.wire.errors import InputError, ProtocolError
from env_service.wire.link import Frame
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.values import parse

_FORMS: dict[int, type[EnvGroup]] = {
    pb.FORM_UNSPECIFIED: Single,
    pb.FORM_SINGLE: Single,
    pb.FORM_VECTOR: Vector,
    pb.FORM_BATCHED: Batched,
    pb.FORM_PARALLEL: Parallel,
    pb.FORM_PARALLEL_VECTOR: SeparateWorlds,
    pb.FORM_AEC: TurnBased,
}
_OPERATIONS = ("step", "reset", "render", "call", "set_attr")
_KINDS = {"step": Kind.STEPPED, "reset": Kind.RESET, "error": Kind.FAILED}


class WorkerSession:
    def __init__(self, catalog: Catalog, still_busy: Callable[[], None]) -> None:
        self.group: EnvGroup | None = None
        self._catalog = catalog
        self._still_busy = still_busy
        self._untouched = True

    def answer(self, payload: bytes) -> Frame:
        try:
            out = self.respond(parse(pb.SessionRequest, payload))
        except ProtocolError as error:
            out = refusal(error)
        response, limit = out.SerializeToString(), self._catalog.permissions.max_message_bytes
        if len(response) > limit:
            out.error.CopyFrom(too_large(len(response), limit))
            response = out.SerializeToString()
        kind, group = _KINDS.get(out.WhichOneof("response") or "", Kind.DONE), self.group
        return Frame(kind, 0, group.steps, group.episodes, response) if group else Frame(kind, payload=response)

    def respond(self, request: pb.SessionRequest) -> pb.SessionResponse:
        out, group, started = pb.SessionResponse(), self.group, time.perf_counter()
        try:
            if group:
                group.begin_request()
                self._act(group, request, out)
            else:
                self._open(request.open, out.open)
        except BaseException as error:  # an environment may even raise SystemExit
            out.error.CopyFrom(to_message((group and group.failure) or error))
        if group and group.results.warnings:
            out.warnings.extend(group.results.warnings)
            group.results.warnings.clear()
        if group and group.changed:
            self._untouched = False
            out.progress.checksums.extend([slot.checksum for slot in group.slots])
            group.timeline.finish_request(request, time.perf_counter() - started, out.progress)
        return out

    def close(self) -> None:
        if self.group:
            self.group.close()

    def _open(self, request: pb.OpenRequest, out: pb.OpenResponse) -> None:
        if request.form not in _FORMS or request.autoreset not in pb.Autoreset.values():
            raise InputError(f"This server does not know form {request.form} with autoreset {request.autoreset}.")
        form = _FORMS[request.form]
        if form is SeparateWorlds and self._catalog.has_batched_game(request):
            form = BatchedWorlds
        self.group = form(self._catalog, request, self._still_busy)
        self.group.open(out)
        out.step_timeout_seconds = self._catalog.permissions.step_timeout
        if game := self.group.external:  # A step may hold a reset, and the game has deadlines of its own.
            out.step_timeout_seconds = max(out.step_timeout_seconds, game.step_timeout + 2 * game.start_timeout)
        out.max_message_bytes = self._catalog.permissions.max_message_bytes

    def _act(self, group: EnvGroup, request: pb.SessionRequest, out: pb.SessionResponse) -> None:
        if request.HasField("restore"):
            if not self._untouched:
                raise InputError("`restore` is allowed only straight after `open`.")
            self._untouched = False
            restore(group, request.restore, result := out.restore, _operate)
        else:
            result = _operate(group, request, out, group.slots)
        name = out.WhichOneof("response") or ""
        if group.external and name == "step":
            group.report_losses(out.step)
        if not group.failure and (name == "step" or (name in ("reset", "restore") and all_started(group.slots))):
            group.results.put(group.observation(), result.observation, "observation")
        if group.failure:
            raise group.failure


def _operate(group: EnvGroup, request: pb.SessionRequest, out: pb.SessionResponse, slots: Sequence[Slot]) -> Any:
    """Return the message that has the result."""
    name = request.WhichOneof("request")
    if name not in _OPERATIONS:
        raise InputError("The session is already open." if name == "open" else "The request is empty or unknown.")
    result = getattr(out, name)
    result.SetInParent()
    if len(group.slots) < group.timeline.slots and name in ("step", "reset"):
        result = result.parts.add(slots=len(group.slots))
    getattr(group, name)(getattr(request, name), result, slots)
    return result
