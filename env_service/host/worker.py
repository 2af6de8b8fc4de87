"""A worker's life: answer the frames of one session or one shared world, then close its environments."""

import contextlib
import json
import logging
import os
import random
import signal

import numpy as np

from env_service.common.command import stderr_handler
from env_service.host import descendants, external
from env_service.host.catalog import Catalog
from env_service.host.direct import DirectChannel
from env_service.host.external import process
from env_service.host.failures import refusal
from env_service.host.frames import Kind
from env_service.host.front import Front, HungUp
from env_service.host.permissions import ClientPermissions
from env_service.host.spread.session import SpreadingSession
from env_service.host.world.lobby import Lobby
from env_service.wire import direct
from env_service.wire.errors import InputError
from env_service.wire.link import Frame, Link
from env_service.wire.v1 import environment_pb2 as pb

_OPENED_DIRECT = pb.SessionResponse(open=pb.OpenResponse(direct=True)).SerializeToString()


def serve(link: Link, permissions: ClientPermissions) -> None:
    descendants.set_name("stepwire-worker")
    descendants.adopt_orphans()  # or else the fork server would, and kill them while the session needs them
    os.register_at_fork(after_in_child=_obey_signals)
    # Forks would otherwise share the state of these, which some environments draw from.
    np.random.seed()  # noqa: NPY002
    random.seed()
    if permissions.games:
        _log_games(quiet=permissions.quiet_games)
    with contextlib.suppress(HungUp), contextlib.ExitStack() as closing:
        front = Front(link, permissions.step_timeout)
        closing.callback(front.flush_output)
        try:
            _answer(front, permissions, closing)
        finally:
            front.leave()


def _answer(front: Front, permissions: ClientPermissions, closing: contextlib.ExitStack) -> None:
    try:
        catalog = Catalog(permissions, front.still_busy)
    except InputError as error:
        while True:
            front.receive()
            front.send(Frame(Kind.FAILED, payload=refusal(error).SerializeToString()))

    session = closing.enter_context(contextlib.closing(SpreadingSession(catalog, front)))
    lobby = closing.enter_context(contextlib.closing(Lobby(catalog, front.still_busy)))
    while True:
        frame = front.receive()
        if frame.kind == Kind.REQUEST:
            opening, answer = session.group is None, session.answer(frame.payload)
            may_go_direct = opening and permissions.direct and answer.kind != Kind.FAILED
            if may_go_direct and session.group and (client := direct.connect(session.group.request.direct)):
                front.send(Frame(Kind.DIRECT, payload=answer.payload + _OPENED_DIRECT))
                front.client, client.max_payload_bytes = client, permissions.max_message_bytes
                DirectChannel(client, front.link).serve(lambda request: front.unless_hung_up(session.answer(request)))
                return
            front.send(answer)
        elif frame.kind in (Kind.SEAT, Kind.UNSEAT):
            front.send(lobby.answer(frame))
        elif frame.kind == Kind.PREPARE:
            with contextlib.suppress(Exception):  # `open` will meet the same failure, and report it
                catalog.prepare(json.loads(frame.payload))
            front.send(Frame(Kind.DONE))
        else:
            front.send(Frame(Kind.DONE, payload=catalog.listing().SerializeToString()))


def _log_games(*, quiet: bool) -> None:
    """Only through our own loggers, because the rest of logging is for environments to configure."""
    games = logging.getLogger(external.__name__)
    games.addHandler(stderr_handler())
    games.setLevel(logging.INFO)
    games.propagate = False
    logging.getLogger(process.__name__).disabled = quiet


def _obey_signals() -> None:
    """A worker outlasts SIGTERM, but a process that an environment forks must answer to `terminate`."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
