import pettingzoo

import env_service.games  # noqa: F401
from agent_client.demos import Game, scripted_policy

CORRIDOR = "stepwire/Corridor-v0"
LEFT, RIGHT = 0, 1


def play(players, seed=0, **arguments):
    """The return and the length of an episode. A player is an action to repeat, or None for the script."""
    env = pettingzoo.make("parallel", CORRIDOR, **arguments)
    policies = {}
    for seat, player in zip(env.possible_agents, players, strict=True):
        game = Game(env.observation_space(seat), env.action_space(seat), id=CORRIDOR, seat=seat, arguments=arguments)
        policies[seat] = scripted_policy(game) if player is None else lambda observation, action=player: action
    (observations, _), rewards = env.reset(seed=seed), []
    while env.agents:
        observations, reward, *_ = env.step({seat: act(observations[seat]) for seat, act in policies.items()})
        assert reward["agent_0"] == reward["agent_1"]
        rewards.append(reward["agent_0"])
    return sum(rewards), len(rewards)


def test_only_opposite_ends_score():
    assert play((LEFT, RIGHT)) == play((RIGHT, LEFT)) == (1, 8)
    assert play((LEFT, LEFT)) == play((RIGHT, RIGHT)) == (0, 30)


def test_left_names_who_must_take_the_left_end():
    assert play((RIGHT, LEFT), left="agent_1") == play((None, None), left="agent_1") == (1, 8)
    assert play((LEFT, RIGHT), left="agent_1") == (0, 30)


def test_the_script_takes_whichever_end_is_free():
    assert [play((partner, None)) for partner in (LEFT, RIGHT, None)] == [(1, 8), (1, 10), (1, 8)]
    assert [play((None, None), seed, start="anywhere")[0] for seed in range(20)] == [1] * 20
