"""An algorithm's `--help` in groups, with the common flags first.

tyro draws a box for each nested dataclass, and settings are flat. So for the help alone, each group is a subclass of
the settings in which all other fields are suppressed.
"""

from collections.abc import Collection
from dataclasses import field, fields, is_dataclass, make_dataclass
from typing import Annotated, Any, get_type_hints

import tyro

_COMMON = ("env", "env_args", "imports", "server", "steps", "seed", "run_dir", "num_envs", "demos", "device", "threads")
_GROUPS = {
    "environment": ("wrappers", "batched", "reward_weights", "signed_log_reward", "schedule"),
    "evaluation and logging": (
        *("eval_every", "eval_episodes", "checkpoint_every", "loggers", "video_every"),
        *("metrics_port", "metrics_host"),
    ),
    "actor": ("actors", "synchronous", "weights_every", "queue_size"),
    "connection": ("connection",),
}
_OF_DEMONSTRATIONS = (
    "demo",
    "clone_",
    "margin",
    "pretrain_",
    "advice_fade",
    "caught_up",
    "q_filter",
    "relative_advice",
)


def grouped(settings: Any, start: Any) -> Any:
    """A dataclass instance whose help is that of `settings` and `start`."""
    names = [item.name for item in fields(settings) if not item.name.startswith("_")]
    groups: dict[str, list[str]] = {title: [] for title in ("common", "learning", "demonstration", *_GROUPS, "nested")}
    for name in names:
        groups[_group_of(name, settings)].append(name)
    unnamed = tyro.conf.arg(name="")
    boxes: list[tuple[Any, tuple[Any, ...]]] = [
        (_only(settings, groups.pop("common")), (unnamed,)),
        (start, (unnamed,)),
    ]
    for title, members in groups.items():
        naming = (unnamed,) if title == "nested" else (tyro.conf.arg(name=title), tyro.conf.OmitArgPrefixes)
        if members:
            boxes.append((_only(settings, members), naming))
    kind = make_dataclass(
        "Help", [(f"box{i}", Annotated[(type(box), *naming)]) for i, (box, naming) in enumerate(boxes)]
    )
    return kind(*(box for box, _ in boxes))


def _group_of(name: str, settings: Any) -> str:
    if name in _COMMON:
        return "common"
    if title := next((title for title, members in _GROUPS.items() if name in members), None):
        return title
    if is_dataclass(getattr(settings, name)):
        return "nested"
    return "demonstration" if name.startswith(_OF_DEMONSTRATIONS) else "learning"


def _only(settings: Any, names: Collection[str]) -> Any:
    hidden = [item.name for item in fields(settings) if item.name not in names]
    suppressed = [(name, Annotated[int, tyro.conf.Suppress], field(default=0)) for name in hidden]
    types, quiet = get_type_hints(type(settings), include_extras=True), tyro.conf.arg(help_behavior_hint="")
    unset = [name for name in names if getattr(settings, name) in (None, (), "")]  # Their help says what that means.
    unhinted = [(name, Annotated[types[name], quiet], field(default=getattr(settings, name))) for name in unset]
    kind = make_dataclass(
        "Group", suppressed + unhinted, bases=(type(settings),), frozen=True, kw_only=True, namespace={"__doc__": " "}
    )
    group: Any = object.__new__(kind)  # The settings have been checked already.
    vars(group).update({name: getattr(settings, name) for name in names})
    return group
