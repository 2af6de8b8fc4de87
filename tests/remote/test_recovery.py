import contextlib
import signal
import threading

import ale_py  # noqa: F401 (registers the Atari games)
import gymnasium
import numpy as np
import psutil
import pytest
from gymnasium.vector import AutoresetMode

import agent_client
import env_service.games  # noqa: F401
import tests.envs.faults  # noqa: F401
from agent_client import Connection, EpisodeLost, ServerUnavailable
from tests.support.exact_equality import assert_same
from tests.support.servers import holder, kill, kill_workers, metric, port_of


def play_single(remote, local, steps, harm, seed=3):
    """Only the first reset has a seed. `harm(t)` comes before each call."""
    local.action_space.seed(0)
    assert_same(remote.reset(seed=seed), local.reset(seed=seed))
    episodes = 0
    for t in range(steps):
        harm(t)
        action = local.action_space.sample()
        expected = local.step(action)
        assert_same(remote.step(action), expected)
        if expected[2] or expected[3]:
            episodes += 1
            if episodes == 2:
                harm(-1)
            assert_same(remote.reset(), local.reset())
    return episodes


def play_vector(remote, local, steps, harm):
    local.action_space.seed(0)
    assert_same(remote.reset(seed=5), local.reset(seed=5))
    for t in range(steps):
        actions = local.action_space.sample()
        expected = local.step(actions)
        if t % 2:
            harm(t)
        remote.step_async(actions)
        if not t % 2:
            harm(t)
        assert_same(remote.step_wait(), expected)
        ended = expected[2] | expected[3]
        if remote.autoreset_mode == AutoresetMode.DISABLED and ended.any():
            assert_same(remote.reset(options={"reset_mask": ended}), local.reset(options={"reset_mask": ended}))


def at(times, action):
    return lambda t: action() if t in times else None


@pytest.mark.usefixtures("both_paths")
@pytest.mark.parametrize(
    "env_id",
    ["CartPole-v1", "Pendulum-v1", "Blackjack-v1", "Taxi-v4", "LunarLander-v3", "HalfCheetah-v5", "stepwire/Lane-v0"],
)
def test_a_killed_worker_leaves_no_trace(victim, env_id):
    with agent_client.make(env_id, server=victim.address, max_episode_steps=20) as remote:
        local = gymnasium.make(env_id, max_episode_steps=20)
        assert play_single(remote, local, 70, at({0, 7, -1, 50}, lambda: kill_workers(victim))) >= 3
        assert (remote.stats.recoveries, remote.stats.lost_episodes) == (4, 0)


@pytest.mark.parametrize("wrapped", [False, True])
def test_atari_is_rebuilt_from_the_emulator_in_a_later_episode(victim, wrapped):
    arguments = {"max_episode_steps": 160, "frameskip": 1} if wrapped else {"max_episode_steps": 40}
    wrappers = ["AtariPreprocessing", ("FrameStackObservation", {"stack_size": 4})] if wrapped else []
    local = gymnasium.make("ALE/Breakout-v5", **arguments)
    if wrapped:
        local = gymnasium.wrappers.FrameStackObservation(gymnasium.wrappers.AtariPreprocessing(local), 4)
    with agent_client.make("ALE/Breakout-v5", server=victim.address, wrappers=wrappers, **arguments) as remote:
        assert play_single(remote, local, 130, at({60, -1}, lambda: kill_workers(victim))) >= 3
        assert remote.stats.recoveries == 2


@pytest.mark.parametrize("stacked", [False, True])
def test_an_environment_with_its_own_save_and_restore(victim, stacked):
    local = gymnasium.make("test/Private-v0")
    local = gymnasium.wrappers.FrameStackObservation(local, 3) if stacked else local
    wrappers = [("FrameStackObservation", {"stack_size": 3})] if stacked else []
    with agent_client.make("test/Private-v0", server=victim.address, wrappers=wrappers) as remote:
        # Straight after an unseeded reset, and on both sides of a mark in mid-episode.
        assert play_single(remote, local, 610, at({300, 428, 429, 590}, lambda: kill_workers(victim))) == 2
        assert remote.stats.recoveries == 4


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(("env_id", "form"), [("CartPole-v1", "sync"), ("stepwire/Lane-v0", "vector_entry_point")])
def test_vectors_recover_in_every_mode(victim, env_id, form, mode):
    arguments = {"vectorization_mode": form, "max_episode_steps": 18}
    given = {"vector_kwargs": {"autoreset_mode": mode}} if form == "sync" else {"autoreset_mode": mode}
    local = gymnasium.make_vec(env_id, 5, **arguments, **given)
    with agent_client.make_vec(env_id, 5, server=[victim.address] * 2, autoreset_mode=mode, **arguments) as remote:
        play_vector(remote, local, 60, at({3, 18, 19, 20, 41, 54}, lambda: kill_workers(victim)))
        assert remote.stats.recoveries >= 4
        assert remote.stats.lost_episodes == 0


def test_gymnasiums_own_batched_cartpole_recovers_with_a_short_log(victim):
    arguments = {"vectorization_mode": "vector_entry_point"}
    small = Connection(max_log_mib=0.03)
    with agent_client.make_vec("CartPole-v1", 8, server=victim.address, connection=small, **arguments) as remote:
        play_vector(
            remote, gymnasium.make_vec("CartPole-v1", 8, **arguments), 600, at({571}, lambda: kill_workers(victim))
        )
        assert remote.stats.recoveries == 1


def test_an_unseeded_first_episode_recovers(victim):
    with agent_client.make("CartPole-v1", server=victim.address) as env:
        env.reset()
        saved, expected = env.snapshot(), env.step(1)
        env.restore(saved)
        kill_workers(victim)
        assert_same(env.step(1), expected)


@pytest.mark.usefixtures("both_paths")
def test_a_killed_server_hands_over_to_a_replica(start_server):
    servers = [start_server(), start_server()]
    with agent_client.make("CartPole-v1", server=[each.address for each in servers]) as remote:
        play_single(remote, gymnasium.make("CartPole-v1"), 80, at({55}, lambda: kill(holder(servers))))
        assert remote.stats.recoveries == 1


def test_a_client_waits_for_its_only_server_to_come_back(start_server):
    first = start_server()
    restart = threading.Timer(0.3, lambda: start_server("--port", port_of(first)))

    def harm():
        kill(first)
        restart.start()

    with agent_client.make_vec("CartPole-v1", 3, server=first.address) as remote:
        play_vector(remote, gymnasium.make_vec("CartPole-v1", 3, "sync"), 60, at({41}, harm))
    restart.join()


@pytest.mark.usefixtures("both_paths")
def test_a_frozen_worker_is_replaced(victim):
    before = metric(victim, "worker_restarts_total", reason="frozen")
    with agent_client.make("test/Walk-v0", server=victim.address) as remote:
        worker = psutil.Process(remote.get_attr("pid"))
        play_single(remote, gymnasium.make("test/Walk-v0"), 8, at({4}, lambda: worker.send_signal(signal.SIGSTOP)))
    assert not worker.is_running()
    assert metric(victim, "worker_restarts_total", reason="frozen") == before + 1


@pytest.mark.usefixtures("both_paths")
def test_a_frozen_server_is_left_for_a_replica(start_server):
    servers = [start_server(), start_server()]
    with agent_client.make("CartPole-v1", server=[each.address for each in servers]) as remote:
        front = psutil.Process(holder(servers).pid)
        family = [front, *front.children(recursive=True)]
        try:
            play_single(remote, gymnasium.make("CartPole-v1"), 10, at({5}, lambda: [p.suspend() for p in family]))
        finally:
            for process in family:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        assert remote.stats.recoveries == 1


def test_attributes_calls_and_exceptions_are_part_of_the_history(victim):
    local = gymnasium.make("test/Walk-v0", fault="raise")
    with agent_client.make("test/Walk-v0", server=victim.address, fault="raise") as remote:
        remote.set_attr("stride", 2.0)
        remote.reset(seed=1), local.reset(seed=1)
        remote.call("set_stride", 5.0), local.unwrapped.set_stride(5.0)
        remote.reset(), local.reset()
        for env in (remote, local):
            with pytest.raises(ValueError, match="stumbled"):
                env.step(2)
        kill_workers(victim)
        assert_same(remote.step(1), local.step(1))
        assert remote.get_attr("stride") == 5.0


@pytest.mark.parametrize("env_id", ["test/Clock-v0", "BipedalWalker-v3", "test/Forgetful-v0"])
def test_an_episode_that_cannot_be_rebuilt_is_lost_and_says_so(victim, env_id):
    with agent_client.make(env_id, server=victim.address) as env:
        env.action_space.seed(0)
        for seed in (0, None):
            env.reset(seed=seed)
            for _ in range(8 if env_id == "test/Clock-v0" else 40):
                env.step(env.action_space.sample())
        kill_workers(victim)
        for _ in range(2):
            with pytest.raises(EpisodeLost, match=f"{env_id}.*reset"):
                env.step(env.action_space.sample())
        assert env.stats.lost_episodes == 1
        env.reset()
        assert env.step(env.action_space.sample())[0] in env.observation_space


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_truncates_only_the_lost_slots(victim, mode):
    with agent_client.make_vec("test/Clock-v0", 3, server=victim.address, autoreset_mode=mode) as envs:
        envs.reset(seed=0)
        envs.step(np.zeros(3, int))
        last, _ = envs.reset(options={"reset_mask": np.array([False, True, False])})
        kill_workers(victim)
        observations, rewards, terminated, truncated, infos = envs.step(np.zeros(3, int))
        lost = np.array([True, False, True])
        for flags in (truncated, infos["episode_lost"], infos["_episode_lost"]):
            assert_same(flags, lost)
        assert not terminated.any()
        assert (rewards == 0).tolist() == lost.tolist()
        final = np.stack(infos["final_obs"][lost]) if mode == AutoresetMode.SAME_STEP else observations[lost]
        assert_same(final, last[lost])
        assert envs.stats.lost_episodes == 2

        if mode == AutoresetMode.DISABLED:
            envs.reset(options={"reset_mask": lost})
        _, rewards, _, truncated, infos = envs.step(np.zeros(3, int))
        assert not truncated.any()
        assert "episode_lost" not in infos
        assert (rewards[lost] == 0).all() == (mode == AutoresetMode.NEXT_STEP)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_batched_form_is_lost_as_a_whole(victim, mode):
    arguments = {"autoreset_mode": mode, "vectorization_mode": "vector_entry_point"}
    no_log = Connection(max_log_mib=0)
    with agent_client.make_vec("stepwire/Lane-v0", 2, server=victim.address, connection=no_log, **arguments) as envs:
        envs.reset(seed=0)
        last = envs.step(np.ones(2, int))[0]
        kill_workers(victim)
        observations, _, _, truncated, infos = envs.step(np.ones(2, int))
        assert truncated.all()
        assert infos["episode_lost"].all()
        assert_same(np.stack(infos["final_obs"]) if mode == AutoresetMode.SAME_STEP else observations, last)
        if mode == AutoresetMode.DISABLED:
            envs.reset(options={"reset_mask": truncated})
        assert not envs.step(np.ones(2, int))[3].any()


def test_the_log_keeps_to_its_bound(victim):
    with agent_client.make("test/Endless-v0", server=victim.address, connection=Connection(max_log_mib=0.005)) as env:
        env.reset(seed=0)
        for _ in range(200):
            env.step(0)
            assert env._session.journal.size <= 0.005 * 2**20
        kill_workers(victim)
        with pytest.raises(EpisodeLost, match="max_log_mib"):
            env.step(0)


def test_recovery_can_be_turned_off(victim):
    with agent_client.make("CartPole-v1", server=victim.address, connection=Connection(recover=False)) as env:
        env.reset(seed=0)
        kill_workers(victim)
        with pytest.raises(ServerUnavailable, match="cut off"):
            env.step(0)
        with pytest.raises(EpisodeLost, match="recovery is off"):
            env.step(0)
        env.reset()
        assert env.step(0)[1] == 1


def test_recovery_gives_up_at_its_deadline_and_can_go_on_later(start_server):
    first, local = start_server(), gymnasium.make("CartPole-v1")
    with agent_client.make("CartPole-v1", server=first.address, connection=Connection(recovery_timeout=0.3)) as env:
        env.reset(seed=0), local.reset(seed=0)
        kill(first)
        with pytest.raises(ServerUnavailable, match=r"within 0\.3 s"):
            env.step(0)
        start_server("--port", port_of(first))
        assert_same(env.step(0), local.step(0))


def test_a_real_time_game_reports_frames_and_is_not_replayed(start_server):
    server = start_server("--realtime", 200)
    with agent_client.make("MountainCar-v0", server=server.address) as env:
        env.reset(seed=0)
        assert {"executed_action", "frames"} <= env.step(2)[4].keys()
        kill_workers(server)
        with pytest.raises(EpisodeLost, match="real time"):
            env.step(2)
