from functools import partial

import gymnasium
import numpy as np
import pytest

import env_service.games  # noqa: F401
from agent_client.demos.game import Game
from agent_client.demos.scripted.lane import lane
from agent_client.demos.scripted.registry import scripted_policy
from env_service.games.lane.units import HERO, OURS, THEIRS, TOWER

ID = "stepwire/Lane-v0"
CREEP = 2


def staged(hero, enemies=None, health=None):
    """A match with no creeps and a far-off enemy hero, but for the `enemies` given as unit -> (x, y)."""
    env = gymnasium.make(ID).unwrapped
    env.reset(seed=0)
    state = env.save_state()
    state["state.health"][0, :, CREEP:] = 0
    places = {(THEIRS, HERO): (7000, 7000), (OURS, HERO): hero}
    for unit, place in (enemies or {}).items():
        places[THEIRS, unit] = place
        state["state.health"][0, THEIRS, unit] = 200
    for unit, place in places.items():
        state["state.x"][0][unit], state["state.y"][0][unit] = place
    for unit, value in (health or {}).items():
        state["state.health"][0][unit] = value
    env.load_state(state)
    return env


@pytest.mark.parametrize("action", range(8))
def test_a_move_is_100_long_at_45_degrees_a_step(action):
    observation, reward, *_ = staged((-3000, -3200)).step(action)
    angle = np.radians(45 * action)
    assert observation[1:3] * 8288 == pytest.approx(
        [-3000 + 100 * np.cos(angle), -3200 + 100 * np.sin(angle)], abs=0.01
    )
    assert observation[0] == pytest.approx(action / 10)
    assert reward == 0


@pytest.mark.parametrize(
    ("place", "blocked"), [((-3000, -4200), [0, 6, 7]), ((-8250, -8000), [3, 4, 5]), ((-3000, -3000), [])]
)
def test_the_moves_that_are_flagged_as_blocked_go_nowhere(place, blocked):
    standing, *_ = staged(place).step(10)
    assert np.flatnonzero(standing[3:11]).tolist() == blocked
    assert [k for k in range(8) if np.array_equal(staged(place).step(k)[0][1:3], standing[1:3])] == blocked


def test_enemies_are_sensed_within_1600():
    observation, *_ = staged((0, 0), {TOWER: (1200, 0), CREEP: (100, 0), CREEP + 1: (0, 200)}).step(9)
    assert observation[12:] == pytest.approx([0, 100 / 1600, 1, 1, 0, 1200 / 1600])


@pytest.mark.parametrize(("action", "unit"), [(8, CREEP), (9, HERO), (10, TOWER)])
def test_an_attack_pays_only_when_its_own_target_is_in_range(action, unit):
    near = {CREEP: (0, 300), HERO: (0, -300), TOWER: (300, 0)}
    for distance, lands in ((590, True), (610, False)):
        env = staged((0, 0), near | {unit: (-distance, 0)})
        assert env.step(action)[1] == lands
        health = env.save_state()["state.health"][0, THEIRS]
        assert [one for one in near if health[one] < 200] == [unit] * lands


@pytest.mark.parametrize(
    ("weak", "action", "outcome"),
    [((THEIRS, HERO), 9, 1), ((THEIRS, TOWER), 10, 1), ((OURS, HERO), 8, -1), ((OURS, TOWER), 8, -1)],
)
def test_a_fallen_hero_or_tower_ends_the_match(weak, action, outcome):
    env = staged((0, 0), {HERO: (300, 0), TOWER: (0, 300), CREEP: (-1400, -1300)}, {weak: 1})
    *_, terminated, truncated, info = env.step(action)
    assert (terminated, truncated, info) == (True, False, {"outcome": outcome})


def test_creeps_turn_on_a_hero_that_hits_theirs():
    def targets(action):
        env = staged((0, 0), {HERO: (500, 0), CREEP: (100, 0)})
        state = env.save_state()
        for name, value in (("x", 100), ("y", 150), ("health", 300)):
            state[f"state.{name}"][0, OURS, CREEP] = value
        env.load_state(state)
        env.step(action)
        env.step(action)
        return env.save_state()["state.struck"][0, THEIRS, CREEP]

    assert (targets(8), targets(9)) == (CREEP, HERO)


def test_a_hero_heals_fast_only_behind_its_tower():
    healed = [
        600 * staged(place, health={(OURS, HERO): 100}).step(8)[0][11] for place in ((-1500, -1500), (-1300, -1300))
    ]
    assert healed == pytest.approx([116, 101])


def test_the_base_start_is_far_down_the_lane():
    observation, _ = gymnasium.make(ID, start="base").reset(seed=0)
    assert observation[1:3] == pytest.approx([-0.8, -0.8], abs=0.05)
    assert observation[[0, 11]].tolist() == [0, 1]


def test_skill_pays():
    each = 16
    envs = gymnasium.make_vec(ID, 4 * each)
    game = Game(envs.single_observation_space, envs.single_action_space, id=ID)
    game.action_space.seed(0)
    players = [
        lambda game: lambda _: game.action_space.sample(),
        partial(lane, hurt=0),
        scripted_policy,
        partial(lane, hurt=0.15),
    ]
    policies = [player(game) for player in players for _ in range(each)]
    observations, _ = envs.reset(seed=0)
    returns, lost, playing = np.zeros(4 * each), np.zeros(4 * each, bool), np.ones(4 * each, bool)
    while playing.any():
        actions = np.array([policy(row) for policy, row in zip(policies, observations, strict=True)])
        observations, rewards, terminated, truncated, info = envs.step(actions)
        assert observations in envs.observation_space
        returns += rewards * playing
        lost |= playing & (info["outcome"] == -1)
        playing &= ~(terminated | truncated)
    random, stubborn, demonstrator, bold = returns.reshape(4, each).mean(axis=1)
    assert random < 2
    assert stubborn + 25 < demonstrator < bold - 10
    assert lost.reshape(4, each).mean(axis=1)[1:3].tolist() == [1, 0]
