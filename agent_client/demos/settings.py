"""The flags that choose demonstrations. Imports nothing heavy, because `--help` needs it."""

from dataclasses import dataclass, field
from typing import Literal

from agent_client.coercion import ALSO_FROM
from agent_client.demos.columns import columns_as_text, parse_columns
from agent_client.errors import InputError
from agent_client.validation import Checked


@dataclass(frozen=True, kw_only=True)
class ReadingSettings(Checked):
    """How to read demonstration files."""

    demos_subset: int | None = None
    """Use only this many demonstrated episodes, drawn with --seed."""
    demos_end: Literal["auto", "terminated", "truncated"] = "auto"
    """How demonstrated episodes ended, if their format does not say.
    auto: truncated at the time limit, else terminated."""
    demos_action_table: Literal["auto", "game", "replay"] = "auto"
    """How Dota .obs files number their attacks: 8 to 10 (game) or 9 to 11 (replay)."""
    demos_columns: tuple[str, ...] = field(default=(), metadata={ALSO_FROM: columns_as_text})
    """Columns of a demonstration table whose names are not known: observation=x,y action=move episode=run."""

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_columns(self.demos_columns)
        if self.demos_subset is not None and self.demos_subset < 1:
            raise InputError(f"--demos-subset must be at least 1, not {self.demos_subset}.")


@dataclass(frozen=True, kw_only=True)
class DemoSettings(ReadingSettings):
    """Demonstrations to learn from."""

    demos: tuple[str, ...] = ()
    """Demonstrations to learn from: files, folders or Minari ids."""
