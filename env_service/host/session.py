"""A session inside a worker: it decodes a request, lets the environments act, and encodes the response."""

import contextlib
from collections.abc import Callable, Sequence

from env_service.host.batched import Batched
from env_service.host.catalog import Catalog
from env_service.host.failures import refusal, sendable_text, to_message
from env_service.host.frames import Frame, Kind
from env_service.host.hosted import Hosted
from env_service.host.multi_agent import Parallel, TurnBased
from env_service.host.parallel_vector import BatchedWorlds, SeparateWorlds
from env_service.host.single import Single
from env_service.host.slot import Slot, all_started
from env_service.host.vector import Vector
from env_service.wire.errors import InputError, LimitError, ProtocolError, StepwireError
from env_service.wire.limits import MIB
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.values import parse

_FORMS: dict[int, type[Hosted]] = {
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


class Session:
    def __init__(self, catalog: Catalog, still_busy: Callable[[], None]) -> None:
        self.hosted: Hosted | None = None
        self._catalog = catalog
        self._still_busy = still_busy
        self._untouched = True

    def answer(self, payload: bytes) -> Frame:
        try:
            out = self.respond(parse(pb.SessionRequest, payload))
        except ProtocolError as error:
            out = refusal(error)
        response, limit = out.SerializeToString(), self._catalog.policy.max_message_bytes
        if len(response) > limit:
            sizes = f"{len(response) / MIB:.1f} MiB is past the message size limit of {limit / MIB:g} MiB"
            out.error.CopyFrom(to_message(LimitError(f"A response of {sizes} (--max-message-mib).")))
            response = out.SerializeToString()
        kind, hosted = _KINDS.get(out.WhichOneof("response") or "", Kind.DONE), self.hosted
        return Frame(kind, 0, hosted.steps, hosted.episodes, response) if hosted else Frame(kind, payload=response)

    def respond(self, request: pb.SessionRequest) -> pb.SessionResponse:
        out, hosted = pb.SessionResponse(), self.hosted
        try:
            if hosted:
                hosted.begin_request()
                self._act(hosted, request, out)
            else:
                self._open(request.open, out.open)
        except BaseException as error:  # an environment may even raise SystemExit
            out.error.CopyFrom(to_message((hosted and hosted.failure) or error))
        if hosted and hosted.changed:
            self._untouched = False
            out.progress.checksums.extend([slot.checksum for slot in hosted.slots])
            out.progress.marks.extend(hosted.marks)
        return out

    def close(self) -> None:
        if self.hosted:
            self.hosted.close()

    def _open(self, request: pb.OpenRequest, out: pb.OpenResponse) -> None:
        if request.form not in _FORMS or request.autoreset not in pb.Autoreset.values():
            raise InputError(f"This server does not know form {request.form} with autoreset {request.autoreset}.")
        form = _FORMS[request.form]
        if form is SeparateWorlds and self._catalog.has_batched_game(request):
            form = BatchedWorlds
        self.hosted = form(self._catalog, request, self._still_busy)
        self.hosted.open(out)
        out.step_timeout_seconds = self._catalog.policy.step_timeout
        out.max_message_bytes = self._catalog.policy.max_message_bytes

    def _act(self, hosted: Hosted, request: pb.SessionRequest, out: pb.SessionResponse) -> None:
        if request.HasField("restore"):
            if not self._untouched:
                raise InputError("`restore` is allowed only straight after `open`.")
            self._untouched = False
            _restore(hosted, request.restore, out.restore)
        else:
            _operate(hosted, request, out, hosted.slots)
        name = out.WhichOneof("response")
        if name in ("step", "reset", "restore") and not hosted.failure and all_started(hosted.slots):
            hosted.put(hosted.observation(), getattr(out, name).observation, "observation")
        if hosted.failure:
            raise hosted.failure


def _operate(hosted: Hosted, request: pb.SessionRequest, out: pb.SessionResponse, slots: Sequence[Slot]) -> None:
    name = request.WhichOneof("request")
    if name not in _OPERATIONS:
        raise InputError("The session is already open." if name == "open" else "The request is empty or unknown.")
    response = getattr(out, name)
    response.SetInParent()
    getattr(hosted, name)(getattr(request, name), response, slots)


def _restore(hosted: Hosted, request: pb.RestoreRequest, out: pb.RestoreResponse) -> None:
    """Bring each slot to its mark, then replay the log. A slot joins in at its own first request."""
    if len(request.origins) != len(hosted.slots):
        raise InputError(f"Expected {len(hosted.slots)} origins, one for each slot, but got {len(request.origins)}.")
    starts = {}
    for index, origin in enumerate(request.origins):
        try:
            if origin.state:
                hosted.slots[index].rebuild(origin.state)
            starts[index] = origin.first_request
        except Exception as error:
            cause = str(error) if isinstance(error, StepwireError) else f"{type(error).__name__}: {error}"
            out.failures[index] = sendable_text(cause)
            _start_afresh(hosted, index)
        hosted.still_busy()

    hosted.replaying = True
    for position, entry in enumerate(request.log):
        if slots := [hosted.slots[index] for index, start in starts.items() if start <= position]:
            hosted.begin_request()
            # A request that failed the first time fails again. If one fails only now, the checksums will differ.
            with contextlib.suppress(Exception, SystemExit):
                _operate(hosted, parse(pb.SessionRequest, entry), pb.SessionResponse(), slots)
            hosted.still_busy()
    hosted.replaying = False
    hosted.begin_request()
    out.checksums.extend([slot.checksum for slot in hosted.slots])


def _start_afresh(hosted: Hosted, index: int) -> None:
    """Keep the environment if it will reset, since it may hold the attributes that its client set."""
    options = hosted.slots[index].rebuilt_options
    try:
        hosted.slots[index].reset(None, options)
    except Exception:
        with contextlib.suppress(Exception):
            hosted.slots[index].env.close()
        hosted.slots[index] = hosted.new_slot(index)
        with contextlib.suppress(Exception):  # then only the client's own reset can start it
            hosted.slots[index].reset(None, options)
