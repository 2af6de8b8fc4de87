"""Kills, freezes and drains servers and workers under playing clients, and compares every step with a local one.

    python benchmarks/chaos.py [--clients 32] [--servers 3] [--faults 60] [--json FILE]

Everything runs on loopback, and only processes that this script started are signalled. Each client is a process of its
own; half of them use direct channels, and half gRPC alone. A fault is healed once every client has played on past it,
and then the next one comes. A pause is the whole duration of a step or a reset during which its client rebuilt a
session; steps that no fault hit do not dilute it.
"""

import contextlib
import json
import multiprocessing
import random
import re
import signal
import socket
import sys
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import tyro
from chaos_client import SharedCounters, play

from env_service.common.local_server import LocalServer

KINDS = ("kill server", "kill two servers", "kill worker", "freeze server", "freeze worker", "drain server")
TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class Settings:
    """A chaos run on loopback. It exits with 1 if a step was wrong, an episode was lost or a client got an error."""

    clients: int = 32
    servers: int = 3
    """At least 3, so that a spare is always up."""
    faults: int = 60
    """Faults that hit a client. One that meets an idle worker does not count."""
    rate: float = 10.0
    """Steps a second of each client."""
    seed: int = 0
    json: Path | None = None
    """Also write the results here."""


class Replica:
    """A server that comes back at the same address."""

    def __init__(self):
        # Bound but not listening, so that nothing else is given the port while the server is down.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind(("127.0.0.1", 0))
        self.server = self._start()

    def _start(self):
        return LocalServer("--port", str(self._reservation.getsockname()[1]))

    def restart(self):
        self.server.process.wait(TIMEOUT_SECONDS)
        self.server = self._start()

    def signal(self, number):
        self.server.process.send_signal(number)

    def sessions(self):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{self.server.metrics_address}/metrics", timeout=TIMEOUT_SECONDS) as page:
            return float(re.search(r"^stepwire_server_sessions (\S+)", page.read().decode(), re.MULTILINE)[1])

    def workers(self):
        family = psutil.Process(self.server.pid).children(recursive=True)
        workers = []
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                workers += [process] if process.name() in ("stepwire-worker", "stepwire-part") else []
        return workers

    def close(self):
        self.signal(signal.SIGKILL)
        self.server.process.wait(TIMEOUT_SECONDS)
        self._reservation.close()


def freeze(process, thaws):
    """Stop a process and then its descendants, as a stalled machine would. Closing `thaws` lets them go on.

    A direct channel needs only its worker. Parents go first, so that none sees a child stop or starts another.
    """

    def thaw():
        with contextlib.suppress(psutil.NoSuchProcess):
            process.resume()

    with contextlib.suppress(psutil.NoSuchProcess):
        thaws.callback(thaw)
        process.suspend()
        for child in process.children():
            freeze(child, thaws)


def strike(kind, replicas, rng, settle):
    """Cause one fault, wait for the clients to get past it, and heal it."""
    victim = rng.choice([replica for replica in replicas if replica.sessions()])
    if kind == "freeze server":
        with contextlib.ExitStack() as thaws:  # it wakes up with requests that have been answered elsewhere
            freeze(psutil.Process(victim.server.pid), thaws)
            settle()
        return
    dead = []
    if kind.endswith("worker"):
        # Of any replica, because one that has just thawed may be closing its last sessions.
        workers = [worker for replica in replicas for worker in replica.workers()]
        with contextlib.suppress(psutil.NoSuchProcess):
            rng.choice(workers).send_signal(signal.SIGKILL if kind == "kill worker" else signal.SIGSTOP)
    else:
        dead.append(victim)
        victim.signal(signal.SIGTERM if kind == "drain server" else signal.SIGKILL)
    if kind == "kill two servers":
        time.sleep(rng.uniform(0, 0.3))  # while clients are replaying into it
        dead.append(rng.choice([replica for replica in replicas if replica is not victim]))
        dead[-1].signal(signal.SIGKILL)
    if kind == "drain server":
        victim.server.process.wait(TIMEOUT_SECONDS)
    settle()
    for replica in dead:
        replica.restart()


def run(settings):
    """Return the kind of each fault that hit, by its number, and each client's record."""
    rng, kinds = random.Random(settings.seed), {}
    context = multiprocessing.get_context("fork")  # safe, because this process has no threads and opens no channel
    counters = SharedCounters(context, settings.clients)
    with contextlib.ExitStack() as running:
        replicas = [running.enter_context(contextlib.closing(Replica())) for _ in range(settings.servers)]
        addresses, clients = [replica.server.address for replica in replicas], []
        for index in range(settings.clients):
            clients.append(
                context.Process(target=play, args=(index, addresses, counters, settings.rate, settings.seed))
            )
            clients[-1].start()
            running.callback(clients[-1].kill)

        def settle(timeout=TIMEOUT_SECONDS):
            # The first of these calls may have been answered before the fault.
            goal, deadline = np.array(counters.calls) + 3, time.monotonic() + timeout
            while (behind := np.flatnonzero(np.array(counters.calls) < goal)).size:
                if not all(client.is_alive() for client in clients):
                    sys.exit(f"A client died after fault {counters.fault.value}.")
                if time.monotonic() > deadline:
                    sys.exit(f"Clients {behind.tolist()} are stuck {timeout} s after fault {counters.fault.value}.")
                time.sleep(0.05)

        settle(5 * TIMEOUT_SECONDS)  # all the games are being made at once
        deck = []
        for number in range(1, 10 * settings.faults + 1):
            deck = deck or rng.sample(KINDS, len(KINDS))
            time.sleep(rng.uniform(0, 0.5))
            counters.fault.value = number
            strike(deck[-1], replicas, rng, settle)
            if counters.last_hit.value == number:
                kinds[number] = deck.pop()
                print(f"fault {len(kinds)} of {settings.faults}: {kinds[number]}", file=sys.stderr)
            if len(kinds) == settings.faults:
                break
        counters.stop.value = True
        return kinds, [counters.records.get(timeout=TIMEOUT_SECONDS) for _ in clients]


def summarise(kinds, records):
    def pauses(of):
        seconds = [pause for record in records for number, pause in record.pauses if kinds.get(number) in of]
        median, p95, longest = np.percentile(seconds or [np.nan], [50, 95, 100]).tolist()
        faults = sum(kind in of for kind in kinds.values())
        return {"faults": faults, "steps_hit": len(seconds), "median": median, "p95": p95, "max": longest}

    counts = ("steps", "episodes", "wrong_steps", "lost_episodes", "errors")
    return {name: sum(getattr(record, name) for record in records) for name in counts} | {
        "longest_other_step": max(record.longest_other_step for record in records),
        "pauses": {kind: pauses([kind]) for kind in KINDS} | {"all": pauses([*KINDS, None])},
    }


def show(results):
    print(f"{results['steps']:,} steps and resets, {results['episodes']:,} episodes")
    print("wrong steps: {wrong_steps}, lost episodes: {lost_episodes}, errors: {errors}\n".format(**results))
    print("| Fault | Count | Steps hit | Median pause (s) | p95 (s) | Longest (s) |\n" + "| --- " * 6 + "|")
    for kind, row in results["pauses"].items():
        print("| {} | {faults} | {steps_hit} | {median:.2f} | {p95:.2f} | {max:.2f} |".format(kind, **row))
    print(f"\nThe longest step that rebuilt nothing took {results['longest_other_step']:.2f} s.")


def main():
    # Leave through the clean-up, because a frozen server cannot notice that its parent has gone.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    settings = tyro.cli(Settings)
    if settings.servers < 3 or min(settings.clients, settings.faults, settings.rate) <= 0:
        sys.exit("--servers must be at least 3, and --clients, --faults and --rate above 0.")
    results = summarise(*run(settings))
    show(results)
    if settings.json:
        settings.json.write_text(json.dumps(results, indent=2))
    sys.exit(bool(results["wrong_steps"] or results["lost_episodes"] or results["errors"]))


if __name__ == "__main__":
    main()
