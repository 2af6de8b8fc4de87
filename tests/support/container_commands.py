"""What a container's command line means, according to our own parsers."""

import os
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import tyro

from agent_client.cli import dispatch
from env_service import cli as service_cli


class Meaning(NamedTuple):
    listens: dict
    """Ports that other containers can reach, by the names grpc and metrics."""
    reads: list
    writes: list
    dials: list
    settings: object


class _Parsed(Exception):
    pass


def _parse_client(arguments):
    """Let the real command parse, and stop it before it does anything."""
    parse = tyro.cli

    def parse_and_stop(*given, **named):
        raise _Parsed(parse(*given, **named))

    with mock.patch("tyro.cli", parse_and_stop):
        try:
            dispatch(arguments)
        except _Parsed as parsed:
            return parsed.args[0]
    raise AssertionError(f"{arguments} parsed nothing")


def _files(*settings):
    return [value for part in settings for value in vars(part).values() if isinstance(value, Path)]


def _reachable(**ports):
    return {name: port for name, (host, port) in ports.items() if host == "0.0.0.0" and port}


def meaning_of(image, arguments, variables):
    """`image` is a target of the Dockerfile."""
    with mock.patch.dict(os.environ, variables):
        if image == "server":
            serve = service_cli.parse(arguments)
            assert serve.access.token_file or serve.access.insecure, "it would refuse to start"
            listens = _reachable(grpc=(serve.host, serve.port), metrics=(serve.host, serve.metrics_port))
            return Meaning(listens, _files(serve.access), [], [], serve)
        parsed = _parse_client(arguments)

    settings, start = parsed[:2] if isinstance(parsed, tuple) else (parsed, None)
    reads, server = _files(settings.connection), settings.server or variables.get("STEPWIRE_SERVER")
    dials = [server] if server else []
    if arguments[0] == "record":
        return Meaning({}, reads, [settings.out], dials, settings)
    listens = _reachable(metrics=(settings.metrics_host, settings.metrics_port))
    if arguments[0] == "actor":
        return Meaning(listens, reads, [], [*dials, settings.learner], settings)
    assert start.auto_resume, "a restart would fail on its own run folder"
    if arguments[0] == "learner":
        listen = parsed[-1].listen
        assert listen.token_file or settings.connection.token_file or listen.insecure, "it would refuse to start"
        listens |= _reachable(grpc=(listen.host, listen.port))
        reads += _files(listen)
    return Meaning(listens, [*reads, *map(Path, settings.demos)], [settings.run_dir], dials, settings)
