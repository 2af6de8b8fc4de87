"""The tables of docs/performance.md."""

import math

from benchmarks.common import spread, table
from benchmarks.speed import data, footprint
from benchmarks.speed.race import Entry, race

GAMES = ("Lane", "Reach", "KeepAway", "BoxPush")
WORLDS = (1, 16, 256)

FLEET_RATE = 1_000_000  # steps a second
SERVER_CORES = 32
BUSY = 0.7  # of a server's cores, which leaves room for a replica's sessions when it dies


def figure(value):
    """To three significant digits."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:g}"


def targets(finished):
    """`finished` is pairs of a row and its results."""
    lines = []
    for row, results in finished:
        for index, target in enumerate(row.targets):
            value = target.value(results)
            lines.append(["" if index else row.title, target.text, figure(value), *target.verdict(value)])
    return table(["Work", "Measure", "Result", "Target", "Met"], lines)


def rates(finished):
    lines = []
    for row, results in finished:
        for index, (entry, reports) in enumerate(results.items()):
            rate = spread((float(f"{report['rate']:.3g}") for report in reports), ",.0f")
            calls = [figure(1000 * results.median(entry, key)) for key in ("p50", "p99")]
            cpu = figure(1e6 * results.median(entry, "cpu"))
            lines.append(["" if index else f"{row.title}: {row.unit}", entry, rate, *calls, cpu])
    return table(["Work", "Contender", "A second", "A call, p50 ms", "p99 ms", "Caller's CPU, µs each"], lines)


def fleet(server_cpu, client_cpu, wire_bytes):
    """From the costs of one step: the cores and the servers that step, the clients' cores, and Gbit/s."""
    cores = FLEET_RATE * server_cpu
    return cores, math.ceil(cores / (SERVER_CORES * BUSY)), FLEET_RATE * client_cpu, FLEET_RATE * wire_bytes * 8 / 1e9


def estimate(finished):
    columns = []
    for _, results in finished:
        server, client, size = (results.of("stepwire", key=key) for key in ("server_cpu", "cpu", "wire_bytes"))
        columns.append([figure(value) for value in (server * 1e6, client * 1e6, size, *fleet(server, client, size))])
    names = ["Server CPU for a step, µs", "Client CPU for a step, µs", "Bytes for a step", "Busy server cores"]
    names += [f"Servers of {SERVER_CORES} cores, {BUSY:.0%} busy", "Busy client cores", "Gbit/s in all"]
    return table(["", *(row.title for row, _ in finished)], zip(names, *columns, strict=True))


def games(repeats, seconds):
    lines = []
    for name in GAMES:
        work = {"env_id": f"stepwire/{name}-v0"}
        entries = [Entry(f"{name} × {count}", "stepping.local", work | {"count": count}) for count in WORLDS]
        results = race(entries, repeats, seconds / 4)
        lines.append([name, *(figure(results.median(entry)) for entry in entries)])
    return table(["Steps a second, by worlds", *WORLDS], lines)


def memory(repeats, _seconds):
    servers = [footprint.server_memory() for _ in range(repeats)]

    def megabytes(key, style):
        return spread((server[key] / 1e6 for server in servers), style)

    lines = [
        ["An idle server, all its processes", megabytes("idle", ".0f") + " MB", "under 150 MB"],
        ["Each further session of one CartPole, with its worker", megabytes("session", ".1f") + " MB", ""],
        ["A step in the replay, with an image of 28,224 bytes", f"{data.replay_bytes_per_image():,.0f} bytes", ""],
    ]
    return table(["What", "Memory", "Target"], lines)


def startup(repeats, _seconds):
    lines = [
        [f"`{name}`", spread((footprint.start_seconds(arguments) for _ in range(repeats)), ".2f"), "under 0.5"]
        for name, arguments in footprint.STARTS.items()
    ]
    return table(["Command", "Seconds", "Target"], lines)


SECTIONS = {"games": ("The built-in games", games), "memory": ("Memory", memory), "startup": ("Start-up", startup)}
