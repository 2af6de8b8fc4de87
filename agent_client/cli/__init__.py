"""The `agent-client` command. It imports only the command that is asked for, so that `--help` is quick."""

import pkgutil
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple, NoReturn

from agent_client.errors import InputError, StepwireError
from agent_client.extras import TRAIN_MODULES, require_train_extra
from env_service.common.command import run_command
from env_service.wire.errors import did_you_mean


class Command(NamedTuple):
    help: str
    target: "str | Mapping[str, Command]"
    """Further commands; or module:name of a dataclass with `.run()`, or of a function of (prog, arguments)."""


_TORCH_OUT_OF_MEMORY = ("can't allocate memory", "out of memory")  # On a CPU, and on a GPU.

COMMANDS = {
    "demo": Command(
        "Train with and without demonstrations, through the death of a server.", "agent_client.cli.commands:Demo"
    ),
    "record": Command("Record demonstrations.", "agent_client.demos.commands:RecordCommand"),
    "demos": Command(
        "Inspect or convert demonstrations.",
        {
            "info": Command("Say what demonstrations hold.", "agent_client.demos.commands:InfoCommand"),
            "convert": Command(
                "Write demonstrations of any format as a Minari dataset.", "agent_client.demos.commands:ConvertCommand"
            ),
        },
    ),
    "train": Command("Train an agent.", "agent_client.cli.training:train"),
    "resume": Command("Continue a run from its checkpoint.", "agent_client.cli.commands:Resume"),
    "learner": Command("Train an agent on steps that actors send.", "agent_client.cli.distributed:learner"),
    "actor": Command("Play for a learner.", "agent_client.cli.distributed:actor"),
    "eval": Command("Score a run's policy over greedy episodes.", "agent_client.cli.commands:Eval"),
    "export": Command("Write a run's policy as an ONNX model.", "agent_client.cli.export:Export"),
    "report": Command("Draw runs' learning curves on one HTML page.", "agent_client.cli.commands:Report"),
}


def main() -> NoReturn:
    run_command(lambda: dispatch(sys.argv[1:]))


def dispatch(arguments: Sequence[str], prog: str = "agent-client", commands: Mapping[str, Command] = COMMANDS) -> None:
    name = choose(prog, "command", {name: command.help for name, command in commands.items()}, arguments)
    target, prog, rest = commands[name].target, f"{prog} {name}", list(arguments[1:])
    if not isinstance(target, str):
        return dispatch(rest, prog, target)
    try:
        command = pkgutil.resolve_name(target)
        if isinstance(command, type):
            import tyro

            tyro.cli(command, prog=prog, args=rest).run()
        else:
            command(prog, rest)
    except ModuleNotFoundError as error:
        if error.name in TRAIN_MODULES:
            require_train_extra(str(error.name))
        raise
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError) and not any(sign in str(error) for sign in _TORCH_OUT_OF_MEMORY):
            raise
        raise StepwireError(
            "There is not enough memory. In training, lower --batch-size, --hidden or --replay-gib."
        ) from None
    return None


def choose(prog: str, noun: str, options: Mapping[str, str], arguments: Sequence[str]) -> str:
    """The option that the first argument names. For --help it lists them, and exits."""
    width = max(map(len, options))
    listing = "\n".join(f"  {name:{width}}  {text}" for name, text in options.items())
    if arguments and arguments[0] in ("-h", "--help"):
        print(
            f"usage: {prog} {noun.upper()} [OPTIONS]\n\n{listing}\n\n`{prog} {noun.upper()} --help` lists its options."
        )
        sys.exit(0)
    if not arguments or arguments[0].startswith("-"):
        raise InputError(f"`{prog}` needs one of these first:\n{listing}")
    if arguments[0] not in options:
        hint = did_you_mean(arguments[0], options) or f" There are: {', '.join(options)}."
        raise InputError(f"`{prog}` has no {noun} {arguments[0]!r}.{hint}")
    return arguments[0]
