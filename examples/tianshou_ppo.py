"""Tianshou's PPO, unmodified, learns CartPole through a server.

    pip install tianshou
    python examples/tianshou_ppo.py [--server HOST:PORT] [--metrics-port PORT]

Without an address it uses $STEPWIRE_SERVER, or else a private server.
"""

import argparse
import logging
import sys

import numpy as np
import torch
from tianshou.algorithm import PPO
from tianshou.algorithm.modelfree.reinforce import DiscreteActorPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.trainer import OnPolicyTrainerParams
from tianshou.utils import LazyLogger
from tianshou.utils.net.common import Net
from tianshou.utils.net.discrete import DiscreteActor, DiscreteCritic

import agent_client
from agent_client.tianshou import make_vector_env

LEARNT = 150  # random play scores about 22, and the most is 500
ROLLOUT = 512

parser = argparse.ArgumentParser()
parser.add_argument("--server")
parser.add_argument("--metrics-port", type=int)
parser.add_argument("--steps", type=int, default=10240)
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()
logging.basicConfig(format="%(message)s")
logging.getLogger("agent_client").setLevel(logging.INFO)  # for the address of the metrics, and any recovery

envs = make_vector_env("CartPole-v1", 8, server=arguments.server)  # in place of DummyVectorEnv
metrics = None if arguments.metrics_port is None else agent_client.export_metrics(port=arguments.metrics_port)
envs.seed(arguments.seed)
torch.manual_seed(arguments.seed)
np.random.seed(arguments.seed)  # noqa: NPY002 (Tianshou shuffles with the global RNG)


class LossLogger(LazyLogger):
    def log_update_data(self, log_data, step):
        if metrics:
            metrics.log(loss=log_data["vf_loss"]["mean"], actor_loss=log_data["actor_loss"]["mean"])


def trunk():
    return Net(state_shape=envs.observation_space[0].shape, hidden_sizes=[64, 64], activation=torch.nn.Tanh)


actions = envs.action_space[0]
actor = DiscreteActor(preprocess_net=trunk(), action_shape=actions.n, softmax_output=False)
ppo = PPO(
    policy=DiscreteActorPolicy(actor=actor, action_space=actions, deterministic_eval=True),
    critic=DiscreteCritic(preprocess_net=trunk()),
    optim=AdamOptimizerFactory(lr=1e-3),
)
ppo.run_training(
    OnPolicyTrainerParams(
        training_collector=Collector(ppo, envs, VectorReplayBuffer(ROLLOUT, len(envs))),
        max_epochs=1,
        epoch_num_steps=arguments.steps,
        collection_step_num_env_steps=ROLLOUT,
        update_step_num_repetitions=8,
        batch_size=128,
        logger=LossLogger(),
        show_progress=False,
        verbose=False,
    )
)
score = Collector(ppo, envs).collect(n_episode=len(envs), reset_before_collect=True).returns.mean()
envs.close()

print(f"mean return {score:.0f} after {arguments.steps} steps")
if score < LEARNT:
    sys.exit(f"PPO did not reach {LEARNT}.")
