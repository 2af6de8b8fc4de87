import pytest

from agent_client.telemetry.run_log import read_history
from tests.conftest import ROOT
from tests.support.runs import cli

# Two sessions of two teams and two rounds: one session without advice, and one with it.
SHORTENED = (
    "--num-envs 2 --rounds 2 --judged-episodes 1 --task.batch-size 4 --expert.num-envs 2 --expert.rounds 2 "
    "--expert.warmup-rounds 1 --expert.updates 2 --expert.batch-size 4 --teacher.updates 2 --teacher.batch-size 2"
)
EPISODE_STEPS = {"corridor.toml": 30, "two_boxes.toml": 100}


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.toml")), ids=lambda path: path.name)
def test_the_command_at_the_top_of_a_settings_file_trains(path, server, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    command = path.read_text("utf-8").splitlines()[0].removeprefix("# agent-client ").split()
    assert ROOT / command[-1] == path
    shortened = [*SHORTENED.split(), "--steps", 8 * EPISODE_STEPS[path.name]]
    assert cli(*command, *shortened, "--server", server, "--run-dir", tmp_path / "run") == 0
    rounds = read_history(tmp_path / "run").of_kind("episode")
    assert len(rounds) == 8
    assert any(played["advice_ratio"] for played in rounds)
