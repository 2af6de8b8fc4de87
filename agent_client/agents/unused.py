"""Refusing settings that a new run would ignore. Imports nothing heavy, because `--help` needs it.

A stored run is never put to this check: it is by today's defaults that a setting counts as given.
"""

from collections.abc import Iterator, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

from agent_client.agents.continuous.settings import ContinuousSettings
from agent_client.agents.dqn.settings import DqnSettings
from agent_client.agents.lemol.settings import LemolSettings
from agent_client.agents.maddpg.settings import MaddpgSettings
from agent_client.agents.registry import ALGORITHMS, name_of
from agent_client.agents.settings import RunSettings
from agent_client.agents.teaching.settings import TeachingSettings
from agent_client.checked import flag
from agent_client.errors import InputError

_INSTEAD_OF_DEMOS = {
    "naf": " Use ddpg, or shape the rewards with --potential.demos.",
    **dict.fromkeys(["maddpg", "lemol"], " To have a script play a seat, use --players SEAT=scripted."),
}


def refuse_unused(settings: RunSettings) -> None:
    """Raise if a setting is given that the algorithm lacks, or whose feature is off."""
    algorithm = name_of(settings)
    given = list(_changed(settings, ALGORITHMS[algorithm].settings()))
    refuse_lacking(algorithm, given)
    for needed, names in _switched_off(settings):
        if ignored := _among(given, names):
            raise InputError(f"{', '.join(map(flag, ignored))} would be ignored without {needed}.")


def refuse_lacking(algorithm: str, given: Sequence[str]) -> None:
    if lacking := _among(given, ALGORITHMS[algorithm].lacks):
        remedy = _INSTEAD_OF_DEMOS.get(algorithm, "") if "demos" in lacking else ""
        raise InputError(f"{algorithm} does not take {', '.join(map(flag, lacking))}.{remedy}")


def _switched_off(settings: RunSettings) -> Iterator[tuple[str, tuple[str, ...]]]:
    """For each feature that is off: what turns it on, and the settings that only it reads."""
    if isinstance(settings, DqnSettings):
        if not settings.demos or settings.demo_use == "replay":
            yield "advice, which needs --demos and --demo-use advice or both", ("advice", "advice_fade_steps")
        if settings.advice.merge not in ("sample", "kmeans"):
            yield "--advice.merge sample or kmeans", ("advice.size",)
        if settings.advice.merge != "filter":
            yield "--advice.merge filter", ("advice.similarity",)
    if not settings.demos:
        yield "--demos", ("demo_use", "demos_subset", "demos_end")
    if not settings.potential.demos:
        yield "--potential.demos", ("potential",)
    if not settings.demos and not settings.potential.demos:
        yield "--demos or --potential.demos", ("demos_action_table",)
    if isinstance(settings, ContinuousSettings) and not settings.imagination.steps:
        yield "--imagination.steps", ("imagination",)
    if isinstance(settings, MaddpgSettings) and not settings.spread_seats:
        yield "--spread-seats", ("lr_spread",)
    if isinstance(settings, LemolSettings):
        if not settings.triplet:
            yield "--triplet", ("triplet_weight", "triplet_decay", "triplet_near", "triplet_far")
        if settings.forecaster != "oracle":
            yield "--forecaster oracle", ("oracle_accuracy",)
    if isinstance(settings, TeachingSettings) and settings.advice in ("learned", "none"):
        yield "--advice random, expert or scripted", ("advice_share",)


def _changed(settings: Any, defaults: Any, prefix: str = "") -> Iterator[str]:
    """The names, such as "advice.scale", of the settings that are not at their defaults."""
    for name in (field.name for field in fields(settings)):
        value, default = getattr(settings, name), getattr(defaults, name)
        if is_dataclass(value):
            yield from _changed(value, default, f"{prefix}{name}.")
        elif value != default:
            yield prefix + name


def _among(given: Sequence[str], names: Sequence[str]) -> list[str]:
    """Those given that are named, or whose group is."""
    return [name for name in given if name in names or name.partition(".")[0] in names]
