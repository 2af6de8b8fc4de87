"""Compares other people's environments with their local twins, before and after kills: `make sweep`.

It fails if one is wrong, if too few are exact, or if the table in tests/sweep/README.md says something else.
"""

import contextlib
import fnmatch
import functools
import logging
import multiprocessing
import os
import re
import sys
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import tyro

from agent_client import EpisodeLost
from env_service.common.files import atomic_write
from env_service.common.local_server import LocalServer
from tests.conftest import ROOT
from tests.support.servers import kill_workers
from tests.sweep.duel import TWINS, DoesNotRun, duel, locally
from tests.sweep.families import FAMILIES

LEAST_EXACT = 0.95
SECONDS_PER_ID = 240
PAGE = ROOT / "tests/sweep/README.md"
TABLE = re.compile(r"^\| Family \|.*\n(\|.*\n)*", re.MULTILINE)


@dataclass(frozen=True)
class Settings:
    only: str = "*"
    """A glob of the families to sweep."""
    ids: str = "*"
    """A glob of the ids to sweep."""
    write: bool = False
    """Write the table into tests/sweep/README.md."""


class Verdict(NamedTuple):
    env_id: str
    form: str
    kind: str
    """One of "exact", "lost", "wrong" and "does not run"."""
    reason: str = ""


class Losses(logging.Handler):
    """A loss between two episodes raises nothing, and is only logged."""

    def emit(self, record):
        raise EpisodeLost(record.args[-1])


def compare(family, env_id, form, servers):
    """Raises unless it is exact."""
    kind, kills = TWINS[form], []
    twins = functools.partial(kind, ignored_reset_info=family.ignored_reset_info)

    def kill():
        kills.append([kill_workers(server) for server in servers])

    with contextlib.ExitStack() as made:

        def local():
            with locally():
                return made.enter_context(contextlib.closing(kind.make_local(env_id)))

        def remote():
            return made.enter_context(kind.make_remote(env_id, server=[server.address for server in servers]))

        try:
            duel(twins(local(), served := remote()), kill)
            assert served.stats.recoveries == len(kills), "a kill did not hit"
        except AssertionError:
            # If not even two local twins agree, all that can be asked is that a kill is reported.
            try:
                duel(twins(local(), local()), lambda: None)
            except AssertionError:
                duel(twins(remote()), kill)
            raise


def judge(answer, *arguments):
    logging.getLogger("agent_client.remote").addHandler(Losses(logging.WARNING))
    try:
        compare(*arguments)
        answer.send(("exact",))
    except DoesNotRun as error:
        answer.send(("does not run", str(error)))
    except EpisodeLost as error:
        answer.send(("lost", str(error)))
    except Exception as error:
        answer.send(("wrong", f"{type(error).__name__}: {error}"))


def sweep(family, ids):
    """Each id gets a new process, so that its local twin shares nothing with an earlier one."""
    verdicts, fork = [], multiprocessing.get_context("fork")
    for descriptor in (1, 2):  # Games print a great deal, and servers log each kill.
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    members = [(env_id, form) for env_id, form in family.members() if fnmatch.fnmatch(env_id, ids)]
    with contextlib.ExitStack() as running:
        running.enter_context(contextlib.chdir(running.enter_context(tempfile.TemporaryDirectory())))
        flags = [f"--import={name}" for name in family.imports]
        servers = [running.enter_context(LocalServer(*flags)) for _ in range(2 if members else 0)]
        for env_id, form in members:
            answer, answering = fork.Pipe(duplex=False)
            (child := fork.Process(target=judge, args=(answering, family, env_id, form, servers))).start()
            child.join(SECONDS_PER_ID)
            child.kill()
            found = answer.recv() if answer.poll() else ("wrong", f"no verdict, and exit status {child.exitcode}")
            verdicts.append(Verdict(env_id, form, *found))
    return verdicts


def by_id(verdicts):
    """An id counts as exact only if it is so in each of its forms."""
    worst = {}
    for verdict in sorted(verdicts, key=lambda each: ("does not run", "exact", "lost", "wrong").index(each.kind)):
        worst[verdict.env_id] = verdict
    return [verdict for _, verdict in sorted(worst.items()) if verdict.kind != "does not run"]


def table(results):
    rows = ["| Family | Ids | Exact | Reported lost, and what cannot be read |", "| --- | --- | --- | --- |"]
    for family, verdicts in results.items():
        lost = defaultdict(list)
        for verdict in verdicts:
            if verdict.kind == "lost":
                lost[re.match(r"\S+", verdict.reason)[0]].append(verdict.env_id)
        reasons = "; ".join(f"{', '.join(ids)}: `{cause}`" for cause, ids in lost.items())
        exact = sum(verdict.kind == "exact" for verdict in verdicts)
        name = f"{family.name}, a sample" if family.sample else family.name
        if verdicts:
            rows.append(f"| {name} | {len(verdicts)} | {exact} | {reasons} |")
    return "\n".join(rows) + "\n"


def main():
    settings = tyro.cli(Settings, description=__doc__)
    families, results = [family for family in FAMILIES if fnmatch.fnmatch(family.name, settings.only)], {}
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for family, verdicts in zip(families, pool.map(sweep, families, [settings.ids] * len(families)), strict=True):
            results[family] = by_id(verdicts)
            print(f"{family.name}: {dict(Counter(verdict.kind for verdict in verdicts))}", flush=True)
            for env_id, form, kind, reason in verdicts:
                if kind != "exact" and results[family]:
                    print(f"  {kind}: {env_id} ({form}): {' '.join(reason.split())[:400]}")
    counts = Counter(verdict.kind for verdicts in results.values() for verdict in verdicts)
    print(found := table(results))
    print(f"{counts['exact']} of {counts.total()} ids are exact, {counts['lost']} lost and {counts['wrong']} wrong.")
    if counts["wrong"]:
        sys.exit("An environment differed from its local twin.")
    if (settings.only, settings.ids) != ("*", "*"):
        return
    if counts["exact"] < LEAST_EXACT * counts.total():
        sys.exit(f"Fewer than {LEAST_EXACT:.0%} are exact.")
    page = TABLE.sub(lambda _: found, PAGE.read_text())
    if settings.write:
        with atomic_write(PAGE) as file:
            file.write(page.encode())
    elif found not in PAGE.read_text():
        sys.exit("The table in tests/sweep/README.md is out of date. Run `make sweep ARGS=--write`.")


if __name__ == "__main__":
    main()
