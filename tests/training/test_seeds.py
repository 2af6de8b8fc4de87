import signal
from dataclasses import replace

import pytest

from agent_client import InputError, resume, resume_seeds, train, train_seeds
from agent_client.agents.optimiser import NonFiniteError
from agent_client.training import api
from agent_client.training.signals import Interrupted
from tests.support.runs import cli, differences, saved


@pytest.fixture
def quick_report(monkeypatch):
    """Drawing takes longer than these runs do."""
    monkeypatch.setattr("agent_client.telemetry.report.curves_svg", lambda *_, **__: "")


def steps_of(group):
    return {run.name: saved(run, "progress")["progress"]["steps"] for run in group.glob("seed-*")}


def test_one_command_trains_resumes_and_reports_every_seed(server, tmp_path, capsys):
    group = tmp_path / "group"
    command = f"train dqn --env CartPole-v1 --server {server} --run-dir {group} --steps 16 --eval-episodes 1".split()
    assert cli(*command, "--seeds", 0, 5) == 0
    assert steps_of(group) == {"seed-0": 16, "seed-5": 16}
    assert cli("resume", group, "--steps", 32) == 0
    assert steps_of(group) == {"seed-0": 32, "seed-5": 32}
    page = (group / "report.html").read_text()
    assert "dqn<td>2<td>32<td>" in page
    assert 'id="band-0"' in page
    for words, message in [
        ([*command, "--seeds", 1], "already holds a run"),
        (command, "already holds a run"),
        ([*command, "--seeds", 1, "--seed", 2], "not both"),
        (["eval", group], "holds several seeds"),
    ]:
        assert cli(*words) == 2
        assert message in capsys.readouterr().err


def test_an_interrupted_group_ends_with_the_very_runs_of_its_seeds(small, tmp_path, quick_report):
    settings = small(steps=90)
    group = settings.run_dir

    def stop_the_second(progress):
        if progress.steps == 45 and (group / "seed-2").exists():
            signal.raise_signal(signal.SIGTERM)

    with pytest.raises(Interrupted, match=f"every seed: agent-client resume {group}$"):
        train_seeds(settings, [1, 2, 3], stop_the_second)
    assert steps_of(group) == {"seed-1": 90, "seed-2": 48}
    finished = (group / "seed-1" / "checkpoint.safetensors").stat()
    assert {seed: progress.steps for seed, progress in resume_seeds(group).items()} == {1: 90, 2: 90, 3: 90}
    assert (group / "seed-1" / "checkpoint.safetensors").stat().st_ino == finished.st_ino
    for seed in (2, 3):
        train(replace(settings, seed=seed, run_dir=(alone := tmp_path / str(seed))))
        assert differences(*(saved(run, "policy", "learner") for run in (alone, group / f"seed-{seed}"))) == []
    assert differences(*(saved(group / name, "policy") for name in ("seed-2", "seed-3")))


def test_a_restarted_job_may_add_seeds_and_change_nothing_else(small, quick_report):
    settings = small(steps=6)
    train_seeds(settings, [0], auto_resume=True)
    resume(settings.run_dir / "seed-0", 30)
    with pytest.raises(InputError, match="differs in lr"):
        train_seeds(replace(settings, lr=0.5), [0], auto_resume=True)
    assert list(train_seeds(replace(settings, steps=12), [1], auto_resume=True)) == [0, 1]
    assert steps_of(settings.run_dir) == {"seed-0": 30, "seed-1": 12}


def test_a_seed_that_diverges_does_not_stop_the_others(small, monkeypatch, quick_report):
    def spoil_the_first(settings, *given, **named):
        spoiled = ("spoil_after=2", "spoiled=nan") if settings.seed == 0 else ()
        return train(replace(settings, env_args=spoiled), *given, **named)

    monkeypatch.setattr(api, "train", spoil_the_first)
    with pytest.raises(NonFiniteError, match=r"^Seed 0: .*non-finite"):
        train_seeds(settings := small(env="test/Counter-v0", steps=30), [0, 1])
    assert steps_of(settings.run_dir) == {"seed-0": 0, "seed-1": 30}
    assert (settings.run_dir / "report.html").exists()


@pytest.mark.parametrize(
    ("seeds", "changes", "message"),
    [([], {}, "1 to"), ([-1], {}, "at least 0"), ([1, 1], {}, "all differ"), ([0], {"env": "Nope-v0"}, "Nope")],
)
def test_bad_input_leaves_no_folder(small, seeds, changes, message):
    with pytest.raises(InputError, match=message):
        train_seeds(settings := small(**changes), seeds)
    assert not settings.run_dir.exists()
