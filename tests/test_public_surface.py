"""What is public is kept for good, so it changes only on purpose, and the manual must be true to it."""

import re
import shlex
from pathlib import Path

import pytest

import agent_client
from agent_client.cli.training import parse_settings
from env_service.cli import parse

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

NAMES = """
    make make_vec make_parallel make_parallel_vec make_aec join join_vec Connection RemoteEnv RemoteVectorEnv Snapshot
    train resume load_policy Progress DqnSettings DdpgSettings NafSettings ImaginationSettings MaddpgSettings
    LemolSettings HmatSettings LectrSettings
    StepwireError AccessDenied EncodeError EnvironmentCrashed EpisodeLost InputError LimitError PlayerMissing
    ProtocolError RemoteError ServerUnavailable SnapshotError
"""


def test_the_public_names():
    assert sorted(agent_client.__all__) == sorted(NAMES.split())
    assert all(callable(getattr(agent_client, name)) for name in agent_client.__all__)


def headings(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in headings(target), link


def commands(program):
    """The words after `program` of each line in a shell block that starts with it."""
    for page in PAGES:
        for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL):
            for line in block.replace("\\\n", " ").splitlines():
                if line.startswith(program) and not re.search(r"\[--|\$", line):  # a synopsis, or needs a shell
                    yield shlex.split(line.removeprefix(program).rstrip("& "), comments=True)


def test_the_manuals_serving_and_training_commands_parse(monkeypatch):
    monkeypatch.chdir(ROOT)
    served = [parse([word for word in words if word != "&"]) for words in commands("env-service ")]
    trained = [parse_settings("train", words)[0] for words in commands("agent-client train ")]
    assert served
    assert {type(settings).__name__ for settings in trained} >= {"DqnSettings", "DdpgSettings", "LectrSettings"}
