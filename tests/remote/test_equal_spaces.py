"""Observations and actions of any space, through a real server."""

import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

import agent_client
from env_service.wire.spaces import encode_space
from tests.support import strategies
from tests.support.twins import Twins, make_local

ENV_ID = "test/Sampler-v0"
ALL_TEN = strategies.one_of_each()
# Shrinking a failure would take thousands of sessions.
few = settings(max_examples=25, phases=[Phase.explicit, Phase.generate])


def in_hex(**spaces):
    return {name: encode_space(space).SerializeToString().hex() for name, space in spaces.items()}


@few
@given(strategies.spaces(), strategies.spaces())
@example(ALL_TEN, ALL_TEN)
def test_one_environment(server, observations, actions):
    remote = agent_client.make(ENV_ID, server=server, **in_hex(observations=observations, actions=actions))
    with Twins(remote, make_local(ENV_ID, observations=observations, actions=actions)) as twins:
        twins.play(4)


@pytest.mark.parametrize("shards", [1, 2])
@few
# SyncVectorEnv cannot count the actions in a batch of empty ones.
@given(observations=strategies.spaces(), actions=strategies.spaces(empty=False), mode=st.sampled_from(AutoresetMode))
@example(observations=ALL_TEN, actions=ALL_TEN, mode=AutoresetMode.SAME_STEP)
def test_a_vector(server, shards, observations, actions, mode):
    encoded = in_hex(observations=observations, actions=actions)
    remote = agent_client.make_vec(ENV_ID, 3, server=[server] * shards, autoreset_mode=mode, **encoded)
    makers = [lambda: make_local(ENV_ID, observations=observations, actions=actions)] * 3
    with Twins(remote, SyncVectorEnv(makers, autoreset_mode=mode)) as twins:
        twins.play(4)
