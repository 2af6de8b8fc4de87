"""The peers that run in process: ALE, EnvPool, Stable-Baselines3 and cpprb. Each imports only its own library."""

import itertools

import numpy as np

from benchmarks.speed.meter import random_actions


def ale(meter, game, count, threads, preprocessed):
    """ALE's own vector environment, as near to `ALE/<Game>-v5` as its settings go."""
    from ale_py.vector_env import AtariVectorEnv

    v5 = {"repeat_action_probability": 0.25, "reward_clipping": False, "use_fire_reset": False}
    raw = {"img_height": 210, "img_width": 160, "grayscale": False, "stack_num": 1, "maxpool": False, "noop_max": 0}
    envs = AtariVectorEnv(game, count, num_threads=threads, **v5, **({} if preprocessed else raw))
    actions = itertools.cycle(random_actions(envs.action_space))
    envs.reset(seed=0)
    while meter.tick(count):
        envs.step(next(actions))


def envpool(meter, env_id, count, threads):
    import envpool
    from gymnasium.vector.utils import batch_space

    envs = envpool.make_gymnasium(env_id, num_envs=count, num_threads=threads)
    drawn = random_actions(batch_space(envs.spec.action_space, count))
    actions = itertools.cycle([action.astype(np.int32) for action in drawn])
    envs.reset()
    while meter.tick(count):
        envs.step(next(actions))


def cpprb(meter, size, batch_size, alpha, beta):
    from cpprb import PrioritizedReplayBuffer

    rng = np.random.default_rng(0)
    columns = {"obs": {"shape": 4}, "act": {"dtype": np.int64}, "rew": {}, "next_obs": {"shape": 4}, "done": {}}
    replay = PrioritizedReplayBuffer(size, columns, alpha=alpha)
    states, zeros = rng.random((1001, 4)), np.zeros(1000)
    for _ in range(size // 1000):
        replay.add(obs=states[:-1], act=zeros, rew=zeros, next_obs=states[1:], done=zeros)
    priorities = itertools.cycle(rng.exponential(size=(64, batch_size)) + 1e-3)
    while meter.tick(1):
        batch = replay.sample(batch_size, beta=beta)
        replay.update_priorities(batch["indexes"], next(priorities))


def sb3_updates(meter, threads, env, hidden, batch_size, replay_size, lr):
    gathered, together = 2_000, 16  # `train` has a fixed cost, which 16 updates to a call spread thinly.
    model = _dqn(threads, env, 8, hidden, batch_size, replay_size, lr, learning_starts=gathered)
    model.learn(gathered)
    while meter.tick(together):
        model.train(together, batch_size)


def sb3_training(
    meter, threads, num_envs, steps, train_freq, target_every, epsilon_steps, epsilon_end, learning_starts, **shared
):
    def go_on(*_):
        return model.num_timesteps <= learning_starts + num_envs or meter.tick(num_envs)

    model = _dqn(
        threads,
        num_envs=num_envs,
        learning_starts=learning_starts,
        train_freq=1,  # It counts steps of the whole vector.
        gradient_steps=num_envs // train_freq,
        target_update_interval=target_every * train_freq,
        exploration_fraction=epsilon_steps / steps,
        exploration_final_eps=epsilon_end,
        **shared,
    )
    model.learn(steps, callback=go_on)


def _dqn(threads, env, num_envs, hidden, batch_size, replay_size, lr, **settings):
    import torch
    from stable_baselines3 import DQN
    from stable_baselines3.common.env_util import make_vec_env

    torch.set_num_threads(threads)
    return DQN(
        "MlpPolicy",
        make_vec_env(env, num_envs, seed=0),
        learning_rate=lr,
        buffer_size=replay_size,
        batch_size=batch_size,
        policy_kwargs={"net_arch": hidden},
        seed=0,
        device="cpu",
        **settings,
    )
