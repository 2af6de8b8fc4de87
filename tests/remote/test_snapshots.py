import pytest
from gymnasium.vector import AutoresetMode

import agent_client
from agent_client import Snapshot, SnapshotError
from tests.support.exact_equality import assert_same


def roll(env, steps, seed):
    env.action_space.seed(seed)
    results = []
    for _ in range(steps):
        results.append(env.step(env.action_space.sample()))
        if isinstance(env, agent_client.RemoteEnv) and any(results[-1][2:4]):
            results.append(env.reset())
    return results


@pytest.mark.parametrize("env_id", ["CartPole-v1", "LunarLander-v3", "ALE/Pong-v5", "stepwire/Lane-v0"])
def test_a_saved_snapshot_gives_the_same_100_steps_on_another_server(server, victim, env_id, tmp_path):
    with agent_client.make(env_id, server=server, max_episode_steps=40) as env:
        env.reset()
        last = roll(env, 55, 0)[-1][0]
        env.snapshot().save(tmp_path / "moment")
        expected = roll(env, 100, 1)
    with agent_client.make(env_id, server=victim.address, max_episode_steps=40) as other:
        assert_same(other.restore(Snapshot.load(tmp_path / "moment")), last)
        assert_same(roll(other, 100, 1), expected)


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_a_vector_restores_however_it_was_split(server, victim, mode):
    with agent_client.make_vec("CartPole-v1", 5, server=[server, victim.address], autoreset_mode=mode) as envs:
        envs.reset(seed=0)
        last = roll(envs, 45, 0)[-1][0]
        saved, expected = envs.snapshot(), roll(envs, 100, 1)
    with agent_client.make_vec("CartPole-v1", 5, server=server, autoreset_mode=mode) as other:
        assert_same(other.restore(saved), last)
        assert_same(roll(other, 100, 1), expected)


def test_a_replay_that_agrees_so_far_is_not_enough_for_bipedal_walker(server):
    with agent_client.make("BipedalWalker-v3", server=server) as env:
        env.reset(seed=0)
        env.restore(env.snapshot())
        env.reset()
        with pytest.raises(SnapshotError, match="earlier episodes"):
            env.restore(env.snapshot())


def test_a_refusal_leaves_the_environment_as_it_was(server):
    with (
        agent_client.make("test/Clock-v0", server=server) as env,
        agent_client.make("test/Walk-v0", server=server) as twin,
    ):
        for each in (env, twin):
            each.reset(seed=0)
            each.step(1)
        with pytest.raises(SnapshotError, match="cannot be restored exactly"):
            env.restore(env.snapshot())
        assert_same(env.step(0), twin.step(0))


@pytest.mark.parametrize(
    ("env_id", "arguments", "difference"),
    [("Acrobot-v1", {}, "id"), ("CartPole-v1", {"max_episode_steps": 9}, "arguments")],
)
def test_a_snapshot_of_another_environment_is_refused(server, env_id, arguments, difference):
    with (
        agent_client.make("CartPole-v1", server=server) as env,
        agent_client.make(env_id, server=server, **arguments) as other,
    ):
        env.reset(seed=0)
        with pytest.raises(SnapshotError, match=difference):
            other.restore(env.snapshot())


def test_damaged_and_newer_snapshots_are_named(server, tmp_path):
    with agent_client.make("CartPole-v1", server=server) as env:
        env.reset(seed=0)
        data = env.snapshot().to_bytes()
    newer = data.replace(b"\n\x01\x00\x00\x00", b"\n\x02\x00\x00\x00", 1)
    for bad, cause in [(data[:-1], "cut off"), (data[:-1] + b"?", "damaged"), (newer, "version 2"), (b"", "not a")]:
        with pytest.raises(SnapshotError, match=cause):
            Snapshot.from_bytes(bad)
    with pytest.raises(SnapshotError, match="absent"):
        Snapshot.load(tmp_path / "absent")
