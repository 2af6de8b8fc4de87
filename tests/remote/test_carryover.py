"""State that outlives a reset comes back after a kill, or the loss is reported with its cause."""

import contextlib
import threading

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import agent_client
from agent_client import Connection, EpisodeLost, SnapshotError
from agent_client.remote.dialer import Dialer
from env_service.host.state.walk import Root, Walk
from tests.envs._module_state import restart_globals
from tests.envs.carryover import Pooled, Track
from tests.remote.test_recovery import at, play_single, play_vector
from tests.support.exact_equality import assert_same
from tests.support.servers import eventually, kill_workers
from tests.support.twins import Twins, make_local

CARRIED = ["Counted", "Lazy", "Nested", "Enclosed", "OwnDice", "Tabled", "VisitBonus", "Normalized", "Sundry", "Pooled"]
GLOBAL = ["GlobalDice", "ModuleCounted", "Tallied"]
# With a log this small, resets are marked as often as a client of the first release has them.
EVERY_RESET = Connection(max_log_mib=0.004)
ATARI = {
    "raw": {},
    "wrapped": {"frameskip": 1, "wrappers": ["AtariPreprocessing", ("FrameStackObservation", {"stack_size": 4})]},
}


@pytest.fixture(autouse=True)
def _new_process():
    restart_globals()


@pytest.mark.parametrize("connection", [None, EVERY_RESET], ids=["sparse marks", "every reset"])
@pytest.mark.parametrize("name", [*CARRIED, *GLOBAL, "Inheriting", "LateGlobal"])
def test_a_later_episode_is_exact(victim, name, connection):
    env_id = f"carry/{name}-v0"
    with agent_client.make(env_id, server=victim.address, connection=connection) as remote:
        play_single(remote, gymnasium.make(env_id), 130, at({3, -1, 47, 48, 90}, lambda: kill_workers(victim)))
        assert (remote.stats.recoveries, remote.stats.lost_episodes) == (5, 0)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("name", ["Counted", *GLOBAL])
def test_a_vector_is_exact_though_its_slots_share_the_process(victim, name, mode):
    env_id, small = f"carry/{name}-v0", Connection(max_log_mib=0.5 if name in GLOBAL else 0.004)
    local = gymnasium.make_vec(env_id, 3, "sync", vector_kwargs={"autoreset_mode": mode})
    with agent_client.make_vec(env_id, 3, server=victim.address, autoreset_mode=mode, connection=small) as remote:
        play_vector(remote, local, 90, at({1, 9, 11, 31, 33, 35, 37, 61}, lambda: kill_workers(victim)))
        assert (remote.stats.recoveries, remote.stats.lost_episodes) == (8, 0)


@pytest.mark.parametrize("name", ["Nested", "GlobalDice", "VisitBonus"])
def test_a_snapshot_carries_it_too(server, name):
    with (
        Twins.single(server, f"carry/{name}-v0") as twins,
        agent_client.make(f"carry/{name}-v0", server=server) as other,
    ):
        twins.play(40)
        twins.both("reset")
        other.restore(twins.remote.snapshot())
        for _ in range(8):
            assert_same([other.step(0) for _ in range(5)], [twins.local.step(0) for _ in range(5)])
            assert_same(other.reset(), twins.local.reset())


@pytest.mark.parametrize("name", ["Heavier", "Repaid", "Trembling"])
def test_what_a_wrapper_does_to_a_stock_environment_is_carried(victim, name):
    env_id = f"carry/{name}-v0"
    with Twins(agent_client.make(env_id, server=victim.address, connection=EVERY_RESET), make_local(env_id)) as twins:
        action = twins.remote.action_space.sample()
        for episode in range(4):
            twins.both("reset", seed=None if episode else 0)
            if episode == 3:
                kill_workers(victim)
            for _ in range(4):
                if twins.both("step", action)[2]:
                    break
        assert twins.remote.stats.recoveries == 1


def test_a_set_that_is_drawn_from_is_compared_in_its_order():
    def fingerprint(env, members):
        env.pool = set(members)
        return Walk(None, lambda *_: True).add({"env": Root(env)}).fingerprint()

    assert list(set((0, 8))) != list(set((8, 0)))  # noqa: C405
    assert fingerprint(Pooled(), (0, 8)) != fingerprint(Pooled(), (8, 0))
    assert fingerprint(Track(), (0, 8)) == fingerprint(Track(), (8, 0))


def into_a_later_episode(env):
    for seed in (0, None, None):
        env.reset(seed=seed)
        for _ in range(3):
            env.step(env.action_space.sample())


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("Iterated", r"Iterated\.counter \(itertools\.count\) cannot be read"),
        ("Haunted", r"left another Haunted\.ghosts"),
        ("Painted", r"left another Painted\.trail"),
        ("Secretive", r"left another Secretive\.secret"),
        ("Cached", r"Cached\.price .* cannot be read"),
        ("Veiled", r"left another Veiled\.cells"),
        ("Intangible", r"left another HopperEnv\.model"),
        ("Harmless", r"Harmless\.spare"),
    ],
)
def test_what_cannot_be_carried_is_named_though_the_replay_agrees(victim, name, cause):
    with agent_client.make(f"carry/{name}-v0", server=victim.address, connection=EVERY_RESET) as env:
        into_a_later_episode(env)
        with pytest.raises(SnapshotError, match=cause):
            env.restore(env.snapshot())
        kill_workers(victim)
        with pytest.raises(EpisodeLost, match=f"{cause}.*save_state.*--trust carry/{name}-v0"):
            env.step(env.action_space.sample())


def test_trust_never_rearranges_an_extensions_objects(start_server):
    """The number of Box2D's bodies differs between episodes, and one that is destroyed twice takes the worker down."""
    server = start_server("--trust", "Bipedal*")
    with agent_client.make("BipedalWalkerHardcore-v3", server=server.address) as env:
        for seed in (1, None, None, None):
            env.reset(seed=seed)
            kill_workers(server)
            with contextlib.suppress(EpisodeLost):
                env.step(np.zeros(4))
        assert env.stats.recoveries == 4


def test_a_first_episode_needs_nothing_carried(victim):
    with Twins.single(victim.address, "carry/Iterated-v0") as twins:
        twins.both("reset", seed=0), twins.both("step", 0)
        kill_workers(victim)
        twins.both("step", 0)


def test_the_operator_can_vouch_for_an_environment(start_server):
    server = start_server("--trust", "carry/Harm*")
    with agent_client.make("carry/Harmless-v0", server=server.address) as remote:
        play_single(remote, gymnasium.make("carry/Harmless-v0"), 70, at({30}, lambda: kill_workers(server)))
        assert remote.stats.recoveries == 1


def test_a_long_episode_is_replayed_only_from_its_latest_mark(victim, tmp_path):
    tally = tmp_path / "steps"
    with agent_client.make("carry/Slow-v0", server=victim.address, fault=str(tally)) as env:
        env.reset(seed=0)
        taken = 0
        while len(env._session.journal.to_request().log) == taken:  # until a mark shortens the log
            env.step(0)
            taken += 1
        kill_workers(victim)
        rewards = [env.step(0)[1] for _ in range(23)]
    assert tally.stat().st_size == taken + 1 + 23
    assert rewards.index(1) == -(taken + 1) % 23


def test_an_episode_that_a_library_may_hold_is_replayed_from_its_start(victim):
    with Twins.single(victim.address, "carry/Driven-v0") as twins:
        twins.play(40)
        kill_workers(victim)
        assert sum(twins.both("step", 0)[1] for _ in range(23)) == 1


@pytest.mark.parametrize("kind", ATARI)
def test_atari_is_exact_from_marks_in_mid_episode(victim, kind):
    """Sticky actions repeat one that the emulator's saved state lacks, so each kill has a chance to show it."""
    with Twins.single(victim.address, "ALE/Breakout-v5", **ATARI[kind]) as twins:
        twins.both("reset", seed=1)
        twins.local.action_space.seed(0)
        for _ in range(4):
            journal, longest = twins.remote._session.journal, 0
            while (length := len(journal.to_request().log)) != 1 or longest <= 1:
                longest = max(longest, length)
                if any(twins.both("step", twins.local.action_space.sample())[2:4]):
                    twins.both("reset")
                    longest = 0
            kill_workers(victim)
            twins.both("step", 2)
        assert twins.remote.stats.recoveries == 4


@pytest.mark.parametrize(("seed", "replayed"), [(5, False), (None, True)])
def test_a_seeded_reset_skips_a_replay_that_it_does_not_need(victim, seed, replayed, monkeypatch):
    replays, replay = [], Dialer._replay
    monkeypatch.setattr(Dialer, "_replay", lambda *arguments: replays.append(replay(*arguments)) or replays[-1])
    with Twins.single(victim.address, "LunarLander-v3") as twins:
        twins.play(30)
        kill_workers(victim)
        twins.both("reset", seed=seed), twins.both("step", 1)
        assert replays[-1].skipped != replayed


def test_a_skipped_replay_keeps_what_the_options_of_a_reset_configured(start_server):
    server = start_server("--import", "highway_env")
    with Twins.single(server.address, "highway_env:highway-fast-v0", config={"vehicles_count": 2}) as twins:
        for env in (twins.remote, twins.local):
            env.reset(seed=0), env.reset(seed=1, options={"config": {"lanes_count": 2}})
        kill_workers(server)
        assert_same(twins.remote.reset(seed=3)[0], twins.local.reset(seed=3)[0])


def test_a_seeded_reset_waits_for_a_replay_that_it_does_need(victim):
    with Twins.single(victim.address, "carry/Counted-v0") as twins:
        twins.play(30)
        kill_workers(victim)
        twins.play(30)


def test_an_episode_goes_on_after_a_seeded_reset_that_fails(victim):
    with Twins.single(victim.address, "CartPole-v1") as twins:
        twins.play(5)
        kill_workers(victim)
        with pytest.raises(ValueError, match="low"):
            twins.remote.reset(seed=1, options={"low": 2, "high": 1})
        twins.both("step", 0)


def test_a_replay_that_progresses_does_not_use_up_the_recovery_timeout(victim, tmp_path):
    tally, arguments = tmp_path / "steps", {"seconds": 0.05, "opaque": True}
    brief = Connection(recovery_timeout=0.9)

    def kill_in_mid_replay():
        eventually(lambda: tally.stat().st_size > 30 + 22)
        kill_workers(victim)

    with agent_client.make(
        "carry/Slow-v0", server=victim.address, connection=brief, fault=str(tally), **arguments
    ) as env:
        env.reset(seed=0)
        for _ in range(30):
            env.step(0)
        kill_workers(victim)
        (second := threading.Thread(target=kill_in_mid_replay)).start()
        assert np.flatnonzero([env.step(0)[1] for _ in range(16)]).tolist() == [15]
        second.join()
    assert tally.stat().st_size > 30 + 22 + 30 + 16
