"""What is public is kept for good, so it changes only on purpose, and the manual must be true to it."""

import importlib
import re
import shlex
import tomllib
from pathlib import Path

import pytest

from agent_client.agents.registry import ALGORITHMS
from agent_client.cli import dispatch
from agent_client.cli.training import parse_settings
from env_service.cli import parse

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES += [*sorted((ROOT / "benchmarks").rglob("*.md")), ROOT / "tests/sweep/README.md"]

NAMES = {
    "agent_client": """
        make make_vec make_parallel make_parallel_vec make_aec join join_vec Connection RemoteEnv RemoteVectorEnv
        Snapshot train resume load_policy Progress export_metrics
        train_seeds resume_seeds Logger RunInfo Video WriteError
        DqnSettings DdpgSettings NafSettings MaddpgSettings LemolSettings HmatSettings LectrSettings
        SacSettings
        PpoSettings
        StepwireError AccessDenied EncodeError EnvironmentCrashed EpisodeLost InputError LimitError PlayerMissing
        ProtocolError RemoteError ServerUnavailable SnapshotError
    """,
    "agent_client.demos": "DemoSettings Episode Game infer_actions load_demos play record save_demos scripted_policy",
    "agent_client.framework": """
        ActionBounds Actor ActorsPart Adam Algorithm Array BaseSettings Batch Buffer CollectResult Critics DemoPart
        DemonstrationLearner Encoder EncoderPart Envs Episode EpisodeStats Features GymnasiumPart InputError Learner
        Mask MasksPart Metric NonFiniteError Policy Replay ReplayPart Rollout RolloutAlgorithm RolloutLearner
        RolloutPart RoundAlgorithm Rounds RunSettings Saveable SchedulePart ShapingPart State Stateful Statistics Step
        SwitchedOff Target Task Transitions choice_sizes copy_into find_masks linear make_encoder masked mlp
        ExportablePolicy nest parts_of random_choices register register_encoder transitions_of
    """,
    "agent_client.imagination": "DynamicsSettings ImaginationSettings LinearGaussianModel TimeBuffer",
    "agent_client.sb3": "MetricsCallback RemoteVecEnv VecPotentialShaping make_atari_env make_vec_env",
    "agent_client.shaping": """
        ActionAdvice Advice AdviceSettings Follower NearestDemonstration PotentialSettings PotentialShaping
        StatePotential VectorPotentialShaping
    """,
}

FLAGS = tomllib.loads(Path(__file__).with_name("public_flags.toml").read_text())


@pytest.mark.parametrize("package", NAMES)
def test_the_public_names(package):
    module = importlib.import_module(package)
    assert sorted(module.__all__) == sorted(NAMES[package].split()) == dir(module)
    assert all(callable(getattr(module, name)) for name in module.__all__)


def test_no_other_module_has_public_names():
    files = [file for package in ("agent_client", "env_service") for file in (ROOT / package).rglob("*.py")]
    exporting = {file for file in files if re.search(r"^__all__\b", file.read_text(), re.MULTILINE)}
    assert exporting == {ROOT.joinpath(*package.split("."), "__init__.py") for package in NAMES}


def test_the_manual_has_every_public_name():
    code = " ".join(code for page in PAGES for code in re.findall(r"```.*?```|`.*?`", page.read_text(), re.DOTALL))
    assert set(" ".join(NAMES.values()).split()) - set(re.findall(r"\w+", code)) == set()


def pinned_flags(command):
    words = FLAGS[command].split()
    return {flag for word in words for flag in (pinned_flags(word) if word.startswith("+") else [word])}


def listed_flags(command, capsys):
    program, *words = command.split()
    with pytest.raises(SystemExit):
        {"agent-client": dispatch, "env-service": parse}[program]([*words, "--help"])
    return set(re.findall(r"^\W --(\w[\w.-]*)", capsys.readouterr().out, re.MULTILINE))


@pytest.mark.parametrize("command", [name for name in FLAGS if not name.startswith("+")])
def test_the_flags(command, capsys):
    assert listed_flags(command, capsys) == pinned_flags(command)


def test_every_algorithm_has_its_flags_pinned():
    assert {f"agent-client train {name}" for name in ALGORITHMS} <= FLAGS.keys()


def headings(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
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
