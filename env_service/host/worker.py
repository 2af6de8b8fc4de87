"""A worker's loop: take a frame, let its session answer, send the answer."""

import time

import numpy as np

from env_service.host.catalog import Catalog
from env_service.host.failures import refusal
from env_service.host.frames import Frame, Kind, Link
from env_service.host.permissions import ClientPermissions
from env_service.host.session import Session
from env_service.host.world.lobby import Lobby
from env_service.wire.errors import InputError


def serve(link: Link, permissions: ClientPermissions) -> None:
    # Forks would otherwise share the state of NumPy's global generator, which some environments draw from.
    np.random.seed()  # noqa: NPY002
    try:
        _serve(link, permissions)
    except (EOFError, ConnectionError):
        return


def _serve(link: Link, permissions: ClientPermissions) -> None:
    try:
        catalog = Catalog(permissions)
    except InputError as error:
        link.receive()
        link.send(Frame(Kind.FAILED, payload=refusal(error).SerializeToString()))
        return

    sessions: dict[int, Session] = {}
    renewed = 0.0

    def still_busy() -> None:
        nonlocal renewed
        if time.monotonic() - renewed > permissions.step_timeout / 20:
            renewed = time.monotonic()
            link.send(Frame(Kind.BUSY))

    lobby = Lobby(catalog, still_busy)
    while True:
        frame = link.receive()
        renewed = time.monotonic()
        if frame.kind == Kind.REQUEST:
            if frame.session not in sessions:
                sessions[frame.session] = Session(catalog, still_busy)
            link.send(sessions[frame.session].answer(frame.payload))
        elif frame.kind == Kind.CLOSE:
            if frame.session in sessions:
                sessions.pop(frame.session).close()
            link.send(Frame(Kind.DONE))
        elif frame.kind in (Kind.SEAT, Kind.UNSEAT):
            link.send(lobby.answer(frame))
        else:
            link.send(Frame(Kind.DONE, payload=catalog.listing().SerializeToString()))
