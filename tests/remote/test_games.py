import mpe2  # noqa: F401 (registers its games)
import numpy as np
import pettingzoo
import pytest
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, seed_test

import agent_client
import env_service.games  # noqa: F401
import tests.envs.changing_agents  # noqa: F401
from agent_client import EpisodeLost, InputError
from tests.support.exact_equality import assert_same
from tests.support.servers import kill_workers

PARALLEL = ["mpe/simple_spread-v4", "mpe/simple_push-v3", "classic/rps-v2", "stepwire/KeepAway-v0", "test/Relay-v0"]
TURN_BASED = ["classic/connect_four-v3", "classic/tictactoe-v3", "mpe/simple_adversary-v3"]


def random_actions(game, rng):
    return {agent: int(rng.integers(game.action_space(agent).n)) for agent in game.agents}


@pytest.mark.parametrize("env_id", PARALLEL)
def test_a_parallel_game_equals_the_local_one_across_killed_workers(victim, env_id):
    local, rng = pettingzoo.make("parallel", env_id), np.random.default_rng(0)
    with agent_client.make_parallel(env_id, server=victim.address) as remote:
        assert remote.possible_agents == local.possible_agents
        for agent in local.possible_agents:
            assert_same(remote.observation_space(agent), local.observation_space(agent))
            assert_same(remote.action_space(agent), local.action_space(agent))
        assert_same(remote.reset(seed=1), local.reset(seed=1))
        for t in range(60):
            if t in (4, 40):
                kill_workers(victim)
            actions = random_actions(local, rng)
            assert_same(remote.step(actions), local.step(actions))
            assert remote.agents == local.agents
            if env_id != "classic/rps-v2":
                assert_same(remote.state(), local.state())
            if not local.agents:
                assert_same(remote.reset(), local.reset())
        assert remote.stats.recoveries == 2


@pytest.mark.parametrize("env_id", TURN_BASED)
def test_a_turn_based_game_equals_the_local_one_across_killed_workers(victim, env_id):
    local, rng, turns = pettingzoo.make("aec", env_id), np.random.default_rng(0), 0
    with agent_client.make_aec(env_id, server=victim.address) as remote:
        for seed in (1, None):
            remote.reset(seed=seed), local.reset(seed=seed)
            for agent in remote.agent_iter():
                assert agent == local.agent_selection
                observation, _, terminated, truncated, _ = expected = local.last()
                assert_same(remote.last(), expected)
                assert_same((remote.agents, remote.rewards), (local.agents, local.rewards))
                assert_same(remote.observe(local.agents[-1]), local.observe(local.agents[-1]))
                legal = np.flatnonzero(observation["action_mask"]) if isinstance(observation, dict) else range(5)
                action = None if terminated or truncated else int(rng.choice(legal))
                if (turns := turns + 1) in (3, 11):
                    kill_workers(victim)
                remote.step(action), local.step(action)
            assert not local.agents
        assert remote.stats.recoveries == 2


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_pettingzoos_own_tests_pass(server):
    for env_id in ("mpe/simple_spread-v4", "stepwire/BoxPush-v0", "test/Relay-v0"):
        with agent_client.make_parallel(env_id, server=server) as game:
            parallel_api_test(game, 60)
    # The seed test does not seed the actions of an agent that enters late, as one of Relay's does.
    for env_id in ("mpe/simple_spread-v4", "stepwire/BoxPush-v0"):
        parallel_seed_test(lambda env_id=env_id: agent_client.make_parallel(env_id, server=server))
    with agent_client.make_aec("classic/connect_four-v3", server=server) as game:
        api_test(game, 30)
    seed_test(lambda: agent_client.make_aec("classic/connect_four-v3", server=server), 30)


@pytest.mark.parametrize("env_id", ["mpe/simple_spread-v4", "stepwire/KeepAway-v0", "test/Relay-v0"])
def test_each_of_many_worlds_equals_a_local_game(victim, env_id):
    games, rng = [pettingzoo.make("parallel", env_id) for _ in range(3)], np.random.default_rng(0)

    def check(observations, index, expected):
        for agent, value in expected.items():
            batch = observations[agent]
            assert_same({k: batch[k][index] for k in value} if isinstance(value, dict) else batch[index], value)
        assert {agent for agent, active in worlds.active.items() if active[index]} == set(games[index].agents)

    with agent_client.make_parallel_vec(env_id, 3, server=victim.address) as worlds:
        observations, _ = worlds.reset(seed=7)
        for index, game in enumerate(games):
            check(observations, index, game.reset(seed=7 + index)[0])
        for t in range(40):
            if t in (5, 30):
                kill_workers(victim)
            if t == 20:
                assert_same(worlds.restore(worlds.snapshot()), observations)
            actions = {agent: rng.integers(3, size=3) for agent in worlds.possible_agents}
            observations, *columns, _ = worlds.step(actions)
            for index, game in enumerate(games):
                expected, *values, _ = game.step({agent: actions[agent][index] for agent in game.agents})
                check(observations, index, expected)
                for column, value in zip(columns, values, strict=True):
                    assert {agent: column[agent][index] for agent in value} == value
            assert_same(worlds.state(), np.stack([game.state() for game in games]))
            mask = np.array([not game.agents for game in games]) | [False, t == 1, False]
            if mask.any():
                observations, _ = worlds.reset(options={"reset_mask": mask})
                for index in np.flatnonzero(mask):
                    check(observations, index, games[index].reset()[0])
        assert worlds.stats.recoveries == 2


def test_lost_games_say_so(victim):
    with (
        agent_client.make_parallel("test/Punctual-v0", server=victim.address) as game,
        agent_client.make_parallel_vec("test/Punctual-v0", 2, server=victim.address) as worlds,
    ):
        actions = dict.fromkeys(worlds.possible_agents, np.zeros(2, int))
        game.reset(), game.step({"early": 0, "steady": 0}), worlds.reset(), worlds.step(actions)
        last, _ = worlds.reset(options={"reset_mask": np.array([False, True])})
        kill_workers(victim)
        with pytest.raises(EpisodeLost):
            game.step({"early": 0, "steady": 0})
        observations, rewards, _, truncated, infos = worlds.step(actions)
        assert truncated["steady"].tolist() == infos["steady"]["episode_lost"].tolist() == [True, False]
        assert worlds.active["steady"].tolist() == [False, True]
        assert rewards["steady"][0] == 0
        assert_same(observations["steady"]["value"][0], last["steady"]["value"][0])
        worlds.reset(options={"reset_mask": truncated["steady"]})
        assert not worlds.step(actions)[3]["steady"].any()


def test_mistakes_are_named(server):
    with pytest.raises(InputError, match="through make_parallel"):
        agent_client.make("stepwire/KeepAway-v0", server=server)
    with agent_client.make_parallel("stepwire/KeepAway-v0", server=server) as game:
        with pytest.raises(InputError, match="reset"):
            game.step({"defender": 0, "attacker": 0})
        game.reset()
        with pytest.raises(InputError, match="action of attacker, 9,"):
            game.step({"defender": 0, "attacker": 9})
