"""PPO, from TorchRL's unmodified parts, learns CartPole through a server.

    pip install torchrl
    python examples/torchrl_ppo.py [--server HOST:PORT] [--metrics-port PORT]

Without an address it uses $STEPWIRE_SERVER, or else a private server.
"""

import argparse
import logging
import sys

import torch
from tensordict.nn import TensorDictModule
from torchrl.collectors import Collector
from torchrl.envs import ExplorationType, GymWrapper, set_exploration_type
from torchrl.modules import MLP, ProbabilisticActor, ValueOperator
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

import agent_client

LEARNT = 150  # random play scores about 22, and the most is 500
ROLLOUT, MINIBATCH, EPOCHS = 512, 128, 8

parser = argparse.ArgumentParser()
parser.add_argument("--server")
parser.add_argument("--metrics-port", type=int)
parser.add_argument("--steps", type=int, default=10240)
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()
logging.basicConfig(format="%(message)s")
logging.getLogger("agent_client").setLevel(logging.INFO)  # for the address of the metrics, and any recovery


def make_envs(seed):
    # In place of gymnasium.make_vec. TorchRL does the resetting.
    remote = agent_client.make_vec("CartPole-v1", 8, server=arguments.server, autoreset_mode="Disabled")
    envs = GymWrapper(remote, categorical_action_encoding=True)
    envs.set_seed(seed)
    return envs


metrics = None if arguments.metrics_port is None else agent_client.export_metrics(port=arguments.metrics_port)
torch.manual_seed(arguments.seed)
logits = TensorDictModule(MLP(4, 2, num_cells=[64, 64]), ["observation"], ["logits"])
actor = ProbabilisticActor(logits, ["logits"], distribution_class=torch.distributions.Categorical, return_log_prob=True)
critic = ValueOperator(MLP(4, 1, num_cells=[64, 64]))
add_advantages = GAE(gamma=0.99, lmbda=0.95, value_network=critic)
ppo = ClipPPOLoss(actor, critic, entropy_bonus=False, normalize_advantage=True)
optimizer = torch.optim.Adam(ppo.parameters(), lr=1e-3)

envs = make_envs(arguments.seed)
collector = Collector(
    envs, actor, frames_per_batch=ROLLOUT, total_frames=arguments.steps, auto_register_policy_transforms=False
)
for rollout in collector:
    with torch.no_grad():
        steps = add_advantages(rollout).reshape(-1)
    for _ in range(EPOCHS):
        for rows in torch.randperm(ROLLOUT).split(MINIBATCH):
            losses = ppo(steps[rows])
            optimizer.zero_grad()
            (losses["loss_objective"] + losses["loss_critic"]).backward()
            optimizer.step()
    if metrics:
        metrics.log(loss=losses["loss_critic"].item(), actor_loss=losses["loss_objective"].item())

envs = make_envs(arguments.seed + 1000)  # The collector has closed its own.
with torch.no_grad(), set_exploration_type(ExplorationType.DETERMINISTIC):
    played = envs.rollout(500, actor, break_when_any_done=False)["next"]
in_first_episode = played["done"].cumsum(1) == played["done"]
score = (played["reward"] * in_first_episode).sum(1).mean().item()
envs.close()

print(f"mean return {score:.0f} after {arguments.steps} steps")
if score < LEARNT:
    sys.exit(f"PPO did not reach {LEARNT}.")
