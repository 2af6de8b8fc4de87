"""The benchmark's tables. Each function gives lines, by the heading under which their table stands."""

import math
import platform
import re
from importlib.metadata import version
from pathlib import Path
from statistics import mean

import psutil

from benchmarks.common import spread
from benchmarks.speed import data, footprint
from benchmarks.speed.race import Entry, race
from benchmarks.speed.rows import CORES, PATHS

GAMES = ("Lane", "Reach", "KeepAway", "BoxPush")
WORLDS = (1, 16, 256)
RELAYED = {
    "CartPole × 1": {"env_id": "CartPole-v1", "count": 1, "processes": 8},
    "HalfCheetah × 16": {"env_id": "HalfCheetah-v5", "count": 16, "processes": 4},
    "Pong × 16, raw": {"env_id": "ALE/Pong-v5", "count": 16, "processes": 4},
}
FLEET_RATE = 1_000_000  # steps a second
FLEET = "A million Atari steps a second"

HEADERS = {
    "Stepping": ["Work", "Compared with", "On one machine", "Over gRPC alone"],
    "Learning": ["Work", "Rates compared", "Ratio"],
    "Method": ["Processor", "Cores", "Memory, GB", "Python", "grpcio", "torch", "Turns"],
    "Rates": ["Work", "Contender", "A second", "A call, p50 ms", "p99 ms", "Caller's CPU, µs each", "Workers"],
    "The built-in games": ["Steps a second, by worlds", *map(str, WORLDS)],
    "The front": [
        "Session",
        "Bytes",
        "Front's CPU, µs",
        "Workers' CPU, µs",
        "Round trips a second that a front can relay",
        "Cores that it can keep busy",
    ],
    FLEET: ["Servers", "Busy worker cores", "Busy client cores", "Gbit/s"],
    "Memory": ["What", "Measured"],
    "Start-up": ["Command", "Seconds"],
}


def figure(value):
    """To three significant digits."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:g}"


def method(repeats, seconds):
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.M)
    machine = [model[1].strip() if model else platform.machine(), CORES, round(psutil.virtual_memory().total / 1e9)]
    versions = [platform.python_version(), version("grpcio"), version("torch")]
    return {"Method": [[*map(str, machine), *versions, f"{repeats} of {seconds:g} s"]]}


def of_row(row, results):
    ratios = [[ratio.text, *map(figure, ratio.values(results))] for ratio in row.ratios]
    rates = []
    for entry, reports in results.items():
        rate = spread((float(f"{report['rate']:.3g}") for report in reports), ",.0f")
        calls = [figure(1000 * results.median(entry, key)) for key in ("p50", "p99")]
        workers = figure(results.median(entry, "workers")) if "workers" in reports[0] else ""
        rates.append([str(entry), f"{rate} {row.unit}", *calls, figure(1e6 * results.median(entry, "cpu")), workers])
    return {
        heading: [["" if index else row.title, *line] for index, line in enumerate(lines)]
        for heading, lines in ((row.heading, ratios), ("Rates", rates))
    }


def relaying(wire_bytes, front_cpu, worker_cpu, **_):
    """From the costs of one round trip. A front counts as full when it uses one core."""
    return wire_bytes, 1e6 * front_cpu, 1e6 * worker_cpu, 1 / front_cpu, worker_cpu / front_cpu


def fleet(count, wire_bytes, front_cpu, worker_cpu, cpu):
    """From the costs of one round trip that steps `count` environments."""
    trips = FLEET_RATE / count
    return math.ceil(trips * front_cpu), trips * worker_cpu, trips * cpu, trips * wire_bytes * 8 / 1e9


def front(repeats, seconds):
    entries = [Entry(name, "stepping.clients", work | {"direct": False}) for name, work in RELAYED.items()]
    # Another process's CPU time is told in ticks of 10 ms, so these turns are longer, and are averaged.
    costs = {
        entry: {
            key: mean(report[key] for report in reports) for key in ("wire_bytes", "front_cpu", "worker_cpu", "cpu")
        }
        for entry, reports in race(entries, repeats, max(2 * seconds, 0.5)).items()
    }
    pong = entries[-1]
    return {
        "The front": [[entry.name, *map(figure, relaying(**costs[entry]))] for entry in entries],
        FLEET: [list(map(figure, fleet(pong.arguments["count"], **costs[pong])))],
    }


def games(repeats, seconds):
    lines = []
    for name in GAMES:
        work = {"env_id": f"stepwire/{name}-v0"}
        entries = [Entry(f"{name} × {count}", "stepping.local", work | {"count": count}) for count in WORLDS]
        results = race(entries, repeats, seconds / 4)
        lines.append([name, *(figure(results.median(entry)) for entry in entries)])
    return {"The built-in games": lines}


def memory(_repeats, _seconds):
    servers = {path: footprint.many_sessions(direct) for path, direct in PATHS.items()}
    lines = [["An idle server", f"{figure(mean(server['idle'] for server in servers.values()) / 1e6)} MB"]]
    for path, server in servers.items():
        measured = f"{figure(server['full'] / 1e6)} MB, opened in {figure(server['seconds'])} s"
        lines.append([f"A server with {footprint.SESSIONS} sessions {path}", measured])
    lines.append(["A step in the replay, with an image of 28,224 bytes", f"{data.replay_bytes_per_image():,.0f} bytes"])
    return {"Memory": lines}


def startup(repeats, _seconds):
    lines = [
        [f"`{name}`", spread((footprint.start_seconds(arguments) for _ in range(repeats)), ".2f")]
        for name, arguments in footprint.STARTS.items()
    ]
    return {"Start-up": lines}


SECTIONS = {"games": games, "front": front, "memory": memory, "startup": startup}
