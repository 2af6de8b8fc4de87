"""Runs that are the same experiment on different seeds."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from agent_client.first_release import INCIDENTAL, added_to, dotted
from agent_client.telemetry.run_log import History

# These say where or for how long a run went, not what it was.
_INCIDENTAL = frozenset(
    {
        "seed",
        "run_dir",
        "steps",
        "server",
        "device",
        "threads",
        "metrics_port",
        "metrics_host",
        "checkpoint_every",
        "eval_every",
        "batched",
        *INCIDENTAL,
    }
)


@dataclass(frozen=True)
class Group:
    label: str
    settings: Mapping[str, Any]
    """Flat, with dotted names, and without those that may differ within the group."""
    runs: list[History]


def group_runs(histories: Iterable[History]) -> dict[str, list[Group]]:
    """Groups by environment. A group's label is its algorithm, and the settings that tell it from that one's others."""
    found: dict[str, dict[tuple[str, str], list[History]]] = {}
    for history in histories:
        found.setdefault(str(history.settings.get("env")), {}).setdefault(_key(history), []).append(history)
    for by_key in found.values():
        _join_first_release(by_key)
    return {
        env: [_group(runs, [other[0] for other in by_key.values()]) for runs in by_key.values()]
        for env, by_key in found.items()
    }


def _key(history: History, **changes: Any) -> tuple[str, str]:
    settings = json.dumps(_flat({**history.settings, **changes}), sort_keys=True)
    return history.algorithm, repr(json.loads(settings, parse_int=float))  # The first release stored lr=1 as given.


def _join_first_release(by_key: dict[tuple[str, str], list[History]]) -> None:
    """Put the first release's runs with today's of the same command, if today's defaults made no difference."""
    for key, runs in list(by_key.items()):
        older = _key(runs[0], **added_to(runs[0].algorithm))
        if older != key and all(run.as_first_release for run in runs):
            runs += by_key.pop(older, [])


def _group(runs: list[History], all_kinds: list[History]) -> Group:
    algorithm, mine = runs[0].algorithm, _flat(runs[0].settings)
    others = [_flat(other.settings) for other in all_kinds if other.algorithm == algorithm]
    rivals = {name: [other.get(name) for other in others if other.get(name) != value] for name, value in mine.items()}
    telling = [_phrase(name, value, rivals[name]) for name, value in mine.items() if rivals[name]]
    return Group(", ".join([algorithm, *telling]), mine, runs)


def _phrase(name: str, value: Any, rivals: list[Any]) -> str:
    if name.endswith("demos"):
        short = [[PurePath(path).name for path in paths or ()] for paths in (value, *rivals)]
        shown = value if short[0] in short[1:] else short[0]  # Whole paths, if names alone would look the same.
        return f"{name} from {' and '.join(shown)}" if value else f"no {name}"
    return f"{name} = {value if isinstance(value, str) else json.dumps(value)}"


def _flat(settings: Mapping[str, Any]) -> dict[str, Any]:
    flat = dotted(settings)
    unused = () if flat.get("imagination.steps") else ("imagination.", "dynamics.")
    return {name: value for name, value in flat.items() if name not in _INCIDENTAL and not name.startswith(unused)}
