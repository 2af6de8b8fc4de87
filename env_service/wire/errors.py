"""Expected failures. Each message names the cause and, where there is one, the remedy."""

import difflib
from collections.abc import Iterable


class StepwireError(Exception):
    """The base of every failure that stepwire expects. A command prints it without a traceback and exits with 1."""


class InputError(StepwireError, ValueError):
    """The caller asked for something that cannot be done. A command exits with 2."""


class EncodeError(StepwireError, TypeError):
    """A value has no form on the wire. The message gives the path to it."""


class ProtocolError(StepwireError):
    """The bytes received are not a valid message."""


class LimitError(StepwireError):
    """A stated limit would be passed. The message names it."""


class ServerUnavailable(StepwireError, ConnectionError):
    """No server could be reached, or the connection to one broke."""


class EpisodeLost(StepwireError):
    """The episode could not be rebuilt after its worker or server was lost. Call `reset` to start another."""


class PlayerMissing(StepwireError):
    """A shared world's turn waited too long for another seat. The request was not played, and can be made again."""


class AccessDenied(StepwireError):
    """The token or a TLS certificate was refused."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Return a sentence, with a leading space, that lists the near matches of `word`; "" if there are none."""
    by_folded = {name.casefold(): name for name in known}
    near = difflib.get_close_matches(word.casefold()[:200], by_folded, n=3, cutoff=0.6)
    return f" Did you mean {' or '.join(by_folded[name] for name in near)}?" if near else ""
