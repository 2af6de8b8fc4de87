import contextlib
import functools

import gymnasium
import numpy as np
import pytest
import torch
from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Batch, Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv, VectorEnvNormObs
from tianshou.trainer import OffPolicyTrainerParams
from tianshou.utils.net.common import Net

from agent_client import InputError
from agent_client.tianshou import make_vector_env
from tests.envs import trainers
from tests.support.exact_equality import assert_same
from tests.support.servers import kill, kill_workers

COUNT = 4


@pytest.fixture
def twins(server):
    with contextlib.ExitStack() as stack:

        def make(env_id, server=server, **arguments):
            local = DummyVectorEnv([functools.partial(gymnasium.make, env_id, **arguments)] * COUNT)
            remote = make_vector_env(env_id, COUNT, server=server, **arguments)
            return stack.enter_context(contextlib.closing(remote)), local

        yield make


def both(pair, method, *arguments, **keywords):
    remote, local = (getattr(envs, method)(*arguments, **keywords) for envs in pair)
    if method == "step":
        local = (local[0], local[1].astype(np.float64), *local[2:])
    assert_same(remote, local)
    return remote


def train(envs, midway=lambda: None):
    """A little DQN. Returns it, and its collector."""
    envs.seed(0), torch.manual_seed(0), np.random.seed(0)  # noqa: NPY002
    actions = envs.action_space[0]
    network = Net(state_shape=envs.observation_space[0].shape, action_shape=actions.n, hidden_sizes=[8])
    policy = DiscreteQLearningPolicy(model=network, action_space=actions, eps_training=0.5)
    dqn = DQN(policy=policy, optim=AdamOptimizerFactory())
    collector = Collector(dqn, envs, VectorReplayBuffer(1000, COUNT), exploration_noise=True)
    dqn.run_training(
        OffPolicyTrainerParams(
            training_collector=collector,
            training_fn=lambda _, steps: steps == 120 and midway(),
            max_epochs=1,
            epoch_num_steps=400,
            collection_step_num_env_steps=40,
            update_step_num_gradient_steps_per_sample=0.1,
            show_progress=False,
        )
    )
    return dqn, collector


@pytest.mark.parametrize("env_id", ["CartPole-v1", "FrozenLake-v1", "trainers/Doors-v0", "trainers/Goal-v0"])
def test_any_environments_step_and_reset_in_any_order_as_local_ones_do(twins, env_id):
    pair, rng = twins(env_id), np.random.default_rng(0)
    both(pair, "seed", 3)
    both(pair, "reset")
    for _ in range(80):
        ids = rng.permutation(COUNT)[: rng.integers(1, COUNT + 1)].tolist()
        actions = np.array([pair[0].action_space[index].sample() for index in ids])
        _, _, terminated, truncated, _ = both(pair, "step", actions, ids)
        if (ended := np.array(ids)[terminated | truncated]).size:
            both(pair, "reset", ended)


def test_seeds_options_and_attributes_go_to_those_that_are_named(twins):
    pair = twins("trainers/Doors-v0")
    both(pair, "reset", 2, seed=5, options={"prize": 3.0})
    assert both(pair, "get_env_attr", "prize") == [1, 1, 3, 1]
    both(pair, "set_env_attr", "prize", 7.0, [0, 3])
    assert both(pair, "get_env_attr", "prize", np.array([3, 2])) == [7, 3]
    both(pair, "reset", seed=1)
    both(pair, "seed", [4, 3, 2, 1])
    both(pair, "step", np.arange(COUNT))
    assert_same(*([space.sample() for space in envs.action_space * 3] for envs in pair))
    assert pair[0].observation_space == pair[1].observation_space
    assert pair[0].spec[0].reward_threshold == 20


def test_the_private_server_takes_a_batch_of_dict_actions(twins, monkeypatch):
    def make():
        space = gymnasium.spaces.Dict(door=gymnasium.spaces.Discrete(4))
        return gymnasium.wrappers.TransformAction(trainers.Doors(), lambda action: action["door"], space)

    spec = gymnasium.envs.registration.EnvSpec("DictDoors-v0", make, disable_env_checker=True)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    pair = twins(spec.id, None)
    both(pair, "seed", 0)
    assert both(pair, "step", Batch(door=np.array([3, 1])), [2, 0])[1].tolist() == [3, 1]


def test_a_step_is_one_round_trip(twins):
    remote, _ = twins("CartPole-v1")
    remote.reset()
    before = remote.stats.round_trips
    remote.step(torch.zeros(COUNT, dtype=torch.int64))
    remote.step(np.ones(2, int), [3, 1])
    assert remote.stats.round_trips == before + 2


def test_mistakes_are_named(twins):
    remote, _ = twins("CartPole-v1")
    remote.reset()
    for actions, ids in [([0], None), ([0, 1], [2, 2]), (None, None)]:
        with pytest.raises(InputError, match="one action for each"):
            remote.step(actions, ids)
    with pytest.raises(InputError, match="not indices of 4"):
        remote.reset([4])
    with pytest.raises(InputError, match="not 'sed'"):
        remote.reset(sed=1)


def test_training_through_a_kill_gives_the_local_rollouts_and_weights(twins, start_server):
    doomed, replica = start_server(), start_server()
    remote, local = map(VectorEnvNormObs, twins("CartPole-v1", [doomed.address, replica.address]))
    results = []
    for dqn, collector in (train(remote, lambda: kill(doomed)), train(local)):
        lengths = collector.collect(n_episode=COUNT + 2).lens  # In the end only some environments play.
        weights = {name: tensor.numpy() for name, tensor in dqn.policy.state_dict().items()}
        results.append((lengths, weights, Batch(collector.buffer[:])))
    assert_same(results[0][:2], results[1][:2])
    assert results[0][2] == results[1][2]
    assert remote.venv.stats.recoveries == 1


def test_a_lost_episode_does_not_end_training(twins, start_server):
    server = start_server()
    remote, _ = twins("trainers/Fickle-v0", server.address)
    steps = train(remote, lambda: kill_workers(server))[1].buffer[:]
    lost = steps[steps.info.episode_lost]
    assert (len(steps), len(lost)) == (400, COUNT)
    assert lost.truncated.all()
    assert not lost.rew.any()
    assert_same(lost.obs_next, lost.obs)


def test_an_environment_that_sat_out_learns_of_its_loss_at_its_next_step(twins, start_server):
    server = start_server()
    remote, _ = twins("trainers/Fickle-v0", server.address)
    remote.reset()
    last = remote.step(np.zeros(COUNT, int))[0]
    kill_workers(server)
    for index in range(COUNT):
        observations, _, _, truncated, infos = remote.step([0], index)
        assert (truncated.tolist(), infos.tolist()) == ([True], [{"episode_lost": True, "env_id": index}])
        assert_same(observations[0], last[index])
        remote.reset(index)
    assert not remote.step(np.zeros(COUNT, int))[3].any()
