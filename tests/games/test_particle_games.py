"""The rules of KeepAway and BoxPush, and their scripts."""

import numpy as np
import pettingzoo
import pytest
from mpe2 import simple_push_v3

import env_service.games  # noqa: F401
from agent_client.demos.game import Game
from agent_client.demos.scripted.registry import scripted_policy
from env_service.games.particles import contact
from env_service.wire.errors import InputError

KEEP_AWAY, BOX_PUSH = "stepwire/KeepAway-v0", "stepwire/BoxPush-v0"


def staged(env_id, fields, **arguments):
    env = pettingzoo.make("parallel", env_id, **arguments)
    env.reset(seed=0)
    env.load_state(env.save_state() | {f"state.{name}": np.array([value], float) for name, value in fields.items()})
    return env


def field(env, name):
    return env.save_state()[f"state.{name}"][0]


def mean_returns(env_id, scripted, episodes, **arguments):
    """Seats that are not `scripted` play at random."""
    env = pettingzoo.make("parallel", env_id, **arguments)
    total = np.zeros(2)
    for seed in range(episodes):
        observations, _ = env.reset(seed=seed)
        policies = {}
        for index, seat in enumerate(env.agents):
            game = Game(env.observation_space(seat), env.action_space(seat), id=env_id, seat=seat, arguments=arguments)
            game.action_space.seed(2 * seed + index)
            policies[seat] = scripted_policy(game) if scripted[index] else lambda _, g=game: g.action_space.sample()
        while env.agents:
            actions = {seat: policy(observations[seat]) for seat, policy in policies.items()}
            assert all(action in env.action_space(seat) for seat, action in actions.items())
            observations, rewards, *_ = env.step(actions)
            total += list(rewards.values())
    return total / episodes


def test_contact_is_finite_from_coincident_to_far_apart():
    with np.errstate(over="raise", divide="raise", invalid="raise"):
        force, _ = contact(np.array([[0, 0], [0, -0.5], [2.0, 0], [1e6, 0]]), 2.0)
    assert force == pytest.approx(np.array([[0, 0], [0, -150], [0.1 * np.log(2), 0], [0, 0]]))


@pytest.mark.parametrize("continuous", [False, True])
def test_keep_away_is_simple_push(continuous):
    """mpe2 moves a body by its velocity before the step, and we by its velocity after. All else must agree."""
    oracle = simple_push_v3.parallel_env(continuous_actions=continuous)
    world, scenario = oracle.unwrapped.world, oracle.unwrapped.scenario
    mirrored = np.array([0, 2, 1, 4, 3])  # mpe2 lists left before right and down before up
    rng, goals, collisions = np.random.default_rng(0), set(), 0
    for seed in range(6):
        oracle.reset(seed=seed)
        defender, attacker = world.agents
        defender.state.p_pos = attacker.state.p_pos + rng.uniform(-0.08, 0.08, 2)
        fields = {
            "position": [agent.state.p_pos for agent in world.agents],
            "landmarks": [landmark.state.p_pos for landmark in world.landmarks],
            "goal": attacker.goal_a.state.p_pos,
        }
        env = staged(KEEP_AWAY, fields, continuous_actions=continuous)
        env.load_state(env.save_state() | {"state.goal_index": np.array([attacker.goal_a.index])})
        goals.add(attacker.goal_a.index)
        while env.agents:
            collisions += np.linalg.norm(defender.state.p_pos - attacker.state.p_pos) < 0.1
            before = [agent.state.p_pos.copy() for agent in world.agents]
            actions = rng.dirichlet(np.ones(5), 2).astype(np.float32) if continuous else rng.integers(5, size=2)
            theirs = actions[:, mirrored] if continuous else mirrored[actions]
            oracle.step(dict(zip(oracle.agents, theirs, strict=True)))
            observations, rewards, *_ = env.step(dict(zip(env.agents, actions, strict=True)))
            for agent, position in zip(world.agents, before, strict=True):
                agent.state.p_pos = position + 0.1 * agent.state.p_vel
            for seat, agent in zip(env.possible_agents, world.agents, strict=True):
                np.testing.assert_allclose(observations[seat], scenario.observation(agent, world), atol=1e-5)
                assert rewards[seat] == pytest.approx(scenario.reward(agent, world), abs=1e-5)
        assert not oracle.agents
    assert goals == {0, 1}
    assert collisions >= 4


def test_keep_away_draws_either_landmark_as_the_goal():
    env = pettingzoo.make("parallel", KEEP_AWAY)
    seen = np.array([env.reset(seed=seed)[0]["attacker"] for seed in range(60)])
    second = seen[:, 6] == 0.75
    assert 20 < second.sum() < 40
    assert np.array_equal(seen[:, 2:4], np.where(second[:, None], seen[:, 9:11], seen[:, 7:9]))


@pytest.mark.parametrize("continuous", [False, True])
def test_keep_away_scripts_beat_random_play(continuous):
    nobody, attacker, both = (
        mean_returns(KEEP_AWAY, scripted, 6, continuous_actions=continuous) for scripted in ((0, 0), (0, 1), (1, 1))
    )
    assert attacker[1] > nobody[1] + 10
    assert both[0] > attacker[0] + 10


@pytest.mark.parametrize(("boxes", "steps", "expected"), [(1, 50, -18.0), (2, 100, -60.5)])
def test_box_push_return_when_nothing_moves(boxes, steps, expected):
    env = staged(BOX_PUSH, {"agents": [(0, 0.9), (0, -0.9)]}, boxes=boxes)
    rewards = []
    while env.agents:
        rewards.append(list(env.step(dict.fromkeys(env.agents, np.zeros(2)))[1].values()))
    assert len(rewards) == steps
    assert np.sum(rewards, axis=0) == pytest.approx([expected, expected])


def test_a_box_repels_one_agent_and_yields_to_two():
    idle = {"agent_0": np.zeros(2), "agent_1": np.zeros(2)}
    pressing = (0.05, 0)  # 0.05 deep, a force of 5
    alone = staged(BOX_PUSH, {"agents": [pressing, (0, 0.9)], "box_velocity": [(-1, 0)]})
    observations, *_ = alone.step(idle)
    assert observations["agent_0"] == pytest.approx([0.5, 0, 0.1, 0, -0.25, 0, -0.85, 0, 0.85, 0, 0, 0.9], abs=1e-6)
    together = staged(BOX_PUSH, {"agents": [pressing, (-0.25, 0.3)]})
    together.step(idle)
    assert field(together, "boxes")[0] == pytest.approx([-0.25 - 0.05 / 7, -0.05 / 7])


@pytest.mark.parametrize(
    ("frozen", "moved"), [(None, [0.05 / 2, 0.05 / 6]), ("left", [0, 0.05 / 6]), ("right", [0.05 / 2, 0])]
)
def test_each_of_two_boxes_moves_by_its_mass_unless_frozen(frozen, moved):
    for box, side in enumerate((-1, 1)):
        env = staged(BOX_PUSH, {"agents": [(0.3 * side, -0.3), (0.649 * side, 0)]}, boxes=2, frozen=frozen)
        env.step(dict.fromkeys(env.agents, np.zeros(2)))
        assert field(env, "boxes")[box, 1] == pytest.approx(moved[box])


def test_box_push_scripts_need_each_other():
    assert mean_returns(BOX_PUSH, (1, 1), 5)[0] > -12.8
    assert mean_returns(BOX_PUSH, (1, 0), 5)[0] < -17
    assert mean_returns(BOX_PUSH, (1, 1), 3, boxes=2)[0] > -35
    assert mean_returns(BOX_PUSH, (1, 1), 2, boxes=2, frozen="left")[0] > -50


def test_a_script_needs_its_seat():
    env = pettingzoo.make("parallel", KEEP_AWAY)
    with pytest.raises(InputError, match="defender, attacker"):
        scripted_policy(Game(env.observation_space("defender"), env.action_space("defender"), id=KEEP_AWAY))
