"""Runs that between them publish every metric of a client. A new learner adds its cheapest such run."""

# Recorded first, with one episode each, into the folders that the runs below name.
RECORDINGS = {"discrete": "--env MountainCar-v0 --policy expert", "continuous": "--env Pendulum-v1 --policy random"}

_TEAMS = (
    "--env stepwire/BoxPush-v0 --num-envs 2 --rounds 3 --warmup-rounds 1 --judged-episodes 2 --hidden 8 "
    "--task.batch-size 4 --expert.num-envs 2 --expert.rounds 2 --expert.warmup-rounds 1 --expert.updates 2 "
    "--expert.batch-size 4 --teacher.updates 2 --teacher.critic-first 0 --teacher.batch-size 2"
)

# Arguments of `agent-client train`, by the run's name.
TINY = {
    "dqn": "dqn --env MountainCar-v0 --steps 64 --demos discrete --demo-use both --pretrain-updates 2 "
    "--learning-starts 16 --exploration parameter-noise",
    "ppo": "ppo --env MountainCar-v0 --steps 32 --num-envs 2 --rollout-steps 8 --demos discrete --clone-updates 2 "
    "--critic-rollouts 1",
    "ddpg": "ddpg --env Pendulum-v1 --steps 40 --demos continuous --clone-updates 2 --critic-updates 2 "
    "--learning-starts 32",
    "naf": "naf --env Pendulum-v1 --env-args max_episode_steps=10 --num-envs 1 --steps 90 --learning-starts 80 "
    "--imagination.steps 1000 --imagination.every 10 --imagination.rollouts 4",
    "sac": "sac --env Pendulum-v1 --steps 40 --learning-starts 32 --hidden 8",
    "maddpg": "maddpg --env stepwire/KeepAway-v0 --steps 100 --num-envs 2 --warmup-episodes 2 --batch-size 16",
    "lemol": "lemol --env stepwire/KeepAway-v0 --steps 800 --num-envs 2 --warmup-episodes 2 --batch-size 16 "
    "--trajectory-episodes 8 --cycle-trajectories 1 --passes 1 --triplet --triplet-near 1 --triplet-far 3",
    "hmat": f"hmat {_TEAMS} --steps 24 --time-limit 6 --period 2 --trial-updates 2 --student-updates 2 --budget 4",
    "lectr": f"lectr {_TEAMS} --steps 32 --time-limit 4 --env-args boxes=2",
}
