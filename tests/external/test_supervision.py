"""The server looks after a game's processes, and says what went wrong with them."""

import json
import logging
import time

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import agent_client
from agent_client.errors import EnvironmentCrashed, EpisodeLost, LimitError, SnapshotError
from tests.support.exact_equality import assert_same
from tests.support.external_games import games_of, godot, http, serve, write_games
from tests.support.servers import eventually, kill, kill_workers, running

KINDS = {"godot": godot, "http": http}
CAUSES = {
    "crash": r"it died of signal 11 \(Segmentation fault\)",
    "exit": "it exited with status 3",
    "hang": r"within 2 s \(step_timeout\)",
    "garbage": "not JSON .*nan",
    "huge": r"limit .*1 MiB \(max_message_mib\)",
    "short": r"of the shape \[3\], and its space has \[4\]",
}
LAST_WORDS = r"(?s:.*)\| last words \\x07"

each_protocol = pytest.mark.parametrize("protocol", KINDS)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("games")


@pytest.fixture(scope="module")
def served(folder):
    games = {}
    for name, table in KINDS.items():
        for fault in CAUSES:
            timeout = 2 if fault == "hang" else 30
            games[f"{name}/{fault}"] = table(f"--fault={fault}@2", step_timeout=timeout, max_message_mib=1)
        games[f"{name}/never"] = table("--fault=hang@start", start_timeout=3)
        games[f"{name}/broken"] = table("--fault=exit@start")
        games[f"{name}/once"] = table("--fault=crash@2", "--once=once", "--agents=2")
        games[f"{name}/exact"] = table("--agents=2", deterministic=True)
        games[f"{name}/exact-crash"] = table("--fault=crash@2", deterministic=True)
        games[f"{name}/lying-crash"] = table("--unseeded", "--fault=crash@2", deterministic=True)
        games[f"{name}/liar"] = table("--unseeded", deterministic=True)
    games["http/slow"] = http("--slow=0.5")
    # A game's own deadlines hold, even beyond the server's.
    with serve(folder, games, "--step-timeout", "1.5") as server:
        yield server


@each_protocol
@pytest.mark.parametrize("fault", CAUSES)
def test_a_failure_names_the_game_its_cause_and_its_last_words_and_a_reset_starts_afresh(served, protocol, fault):
    with agent_client.make(f"{protocol}/{fault}", server=served.address) as env:
        env.reset(seed=0)
        env.step(0)
        for _ in range(2):
            with pytest.raises(EpisodeLost, match=f"{protocol}/{fault} .*{CAUSES[fault]}{LAST_WORDS}"):
                env.step(0)
        assert (env.stats.lost_episodes, env.stats.recoveries) == (1, 0)
        env.reset()
        assert env.step(0)[1] == 1


@each_protocol
@pytest.mark.parametrize(("name", "cause"), [("never", r"within 3 s \(start_timeout\)"), ("broken", CAUSES["exit"])])
def test_a_game_that_does_not_start_is_an_error(served, protocol, name, cause):
    failing = pytest.raises(EnvironmentCrashed, match=f"{protocol}/{name} .*{cause}{LAST_WORDS}")
    with failing, agent_client.make(f"{protocol}/{name}", server=served.address) as env:
        env.reset()


@pytest.mark.filterwarnings("ignore:.*plays one")
@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize(
    ("env_id", "form", "lost"), [("http/once", "sync", 1), ("godot/once", "vector_entry_point", 4)]
)
def test_a_vector_truncates_what_a_failure_loses_and_goes_on(served, folder, caplog, env_id, form, lost, mode):
    (folder / "once").touch()
    with agent_client.make_vec(env_id, 4, server=served.address, vectorization_mode=form, autoreset_mode=mode) as envs:
        envs.reset(seed=0)
        envs.step(np.zeros(4, int))
        with caplog.at_level(logging.WARNING):
            _, rewards, _, truncated, infos = envs.step(np.zeros(4, int))
        assert truncated.sum() == envs.stats.lost_episodes == lost
        assert infos["episode_lost"].tolist() == truncated.tolist() == (rewards == 0).tolist()
        assert "Segmentation fault" in caplog.text
        envs.step(np.zeros(4, int))
        assert envs.step(np.zeros(4, int))[1].all()
        assert envs.stats.recoveries == 0


def test_a_batch_of_worlds_does_too(served, folder):
    (folder / "once").touch()
    worlds = agent_client.make_parallel_vec("godot/once", 2, server=served.address)
    worlds.reset(seed=0)
    actions = dict.fromkeys(worlds.possible_agents, np.zeros(2, int))
    worlds.step(actions)
    lost = worlds.step(actions)[4]["shared_policy_0"]["episode_lost"]
    assert lost.sum() == 1
    worlds.reset(options={"reset_mask": lost})
    assert worlds.step(actions)[1]["shared_policy_1"].tolist() == [2, 2]
    worlds.close()


def test_a_game_that_always_fails_stops_a_vector(served):
    with agent_client.make_vec("http/crash", 1, server=served.address) as envs:
        envs.reset(seed=0)
        with pytest.raises(LimitError, match=f"failed 3 times in a row.*Segmentation{LAST_WORDS}"):  # noqa: PT012
            for _ in range(8):
                envs.step(np.zeros(1, int))


@each_protocol
def test_a_death_between_episodes_costs_nothing(served, protocol):
    with agent_client.make(f"{protocol}/once", server=served.address) as env:
        env.reset()
        for game in games_of(served):
            game.kill()
        env.reset()
        assert (env.step(0)[1], env.stats.lost_episodes, env.stats.recoveries) == (1, 0, 0)


def play(env, harm):
    """Through several episodes, of which only the first has a seed."""
    env.action_space.seed(0)
    results = [env.reset(seed=3)]
    for step in range(14):
        if step in (1, 5, 11):
            harm(step)
        results.append(env.step(env.action_space.sample()))
        if results[-1][2] is True:
            results.append(env.reset())
    return results


@pytest.mark.filterwarnings("ignore:.*plays one")
@pytest.mark.parametrize(
    ("env_id", "factory", "arguments"),
    [
        ("godot/exact", "make", {}),
        ("godot/exact", "make_vec", {"num_envs": 3, "vectorization_mode": "vector_entry_point"}),
        ("http/exact", "make", {"wrappers": ["NormalizeReward"]}),
        ("http/exact", "make_vec", {"num_envs": 2}),
    ],
)
def test_a_deterministic_game_goes_on_exactly_after_its_death_or_its_workers(served, env_id, factory, arguments):
    def harm(step):
        if step == 5:
            kill_workers(served)
        else:
            games_of(served)[0].kill()

    with getattr(agent_client, factory)(env_id, server=served.address, **arguments) as env:
        expected = play(env, lambda _: None)
    with getattr(agent_client, factory)(env_id, server=served.address, **arguments) as env:
        assert_same(play(env, lambda step: eventually(lambda: len(games_of(served)) <= 2) and harm(step)), expected)
        assert (env.stats.recoveries, env.stats.lost_episodes) == (3, 0)


@each_protocol
def test_a_deterministic_crash_is_tried_once_more_and_then_reported(served, protocol):
    with agent_client.make(f"{protocol}/exact-crash", server=served.address) as env:
        env.reset(seed=0)
        env.step(0)
        with pytest.raises(EnvironmentCrashed, match=CAUSES["crash"] + LAST_WORDS):
            env.step(0)
        env.reset(seed=0)


@each_protocol
@pytest.mark.parametrize(
    ("name", "why"), [("liar", "replay gave other results"), ("once", "not declared deterministic")]
)
def test_no_other_game_is_taken_for_rebuilt(served, protocol, name, why):
    with agent_client.make(f"{protocol}/{name}", server=served.address) as env:
        env.reset(seed=0)
        with pytest.raises(SnapshotError):
            env.restore(env.snapshot())
        kill_workers(served)
        with pytest.raises(EpisodeLost, match=why):
            env.step(0)
        env.reset()
        assert env.step(0)[1] == 1


def test_a_crash_that_cannot_be_replayed_keeps_its_cause(served):
    with agent_client.make("http/lying-crash", server=served.address) as env:
        env.reset(seed=0)
        env.step(0)
        with pytest.raises(EpisodeLost, match=f"other results, after .*{CAUSES['crash']}{LAST_WORDS}"):
            env.step(0)


def test_the_deadlines_of_a_vector_run_side_by_side(served):
    with agent_client.make_vec("http/hang", 6, server=served.address) as envs:
        envs.reset(seed=0)
        envs.step(np.zeros(6, int))
        started = time.monotonic()
        assert envs.step(np.zeros(6, int))[4]["episode_lost"].all()
        assert time.monotonic() - started < 6 * 2


def test_the_instances_of_a_vector_step_at_once(served):
    with agent_client.make_vec("http/slow", 3, server=served.address) as envs:
        envs.reset(seed=0)
        assert np.ptp(envs.step(np.zeros(3, int))[4]["at"]) < 1  # One after another, they would be 1 s apart.


@pytest.mark.parametrize("ending", ["close", "worker killed", "server killed"])
def test_the_whole_process_group_ends_with_the_session(tmp_path, start_server, ending):
    server = start_server("--games", write_games(tmp_path, {"t/Game": godot("--helper")}))
    with agent_client.make("t/Game", server=server.address) as env:
        first = games_of(server)
        env.reset(seed=0)
        second = games_of(server)
        assert len(first) == len(second) == 2
        assert not any(map(running, first)), "a restart ends the group too"
        {"close": lambda _: env.close(), "worker killed": kill_workers, "server killed": kill}[ending](server)
        eventually(lambda: not any(map(running, second)))


def test_output_goes_to_the_log_as_text_and_placeholders_to_the_command(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("STEPWIRE_LOG_FORMAT", "json")
    with serve(tmp_path, {"t/Game": http("--say={seed}/{other}", "--fault=none@1")}) as server:
        with agent_client.make("t/Game", server=server.address) as env:
            env.reset(seed=12)
            env.step(0)
        time.sleep(0.1)
    lines = [json.loads(line)["message"] for line in capfd.readouterr().err.splitlines()]
    said = [line.partition("]: ")[2] for line in lines if line.startswith("t/Game[")]
    assert said == ["started with --say=12/{other} --fault=none@1", "last words \x07", "told to close"]
