"""Stable-Baselines3's PPO collecting rollouts, through a server and through its own vector environments."""

import contextlib
import os

import gymnasium
import torch
from stable_baselines3 import PPO
from stable_baselines3.common import env_util, vec_env

import agent_client
from agent_client.sb3 import make_vec_env
from benchmarks.speed.footprint import metric
from env_service.common.local_server import LocalServer


class Collector(PPO):
    def train(self):
        """Updates would take the same time for every contender."""


def remote(meter, env_id, count, threads, direct, wrappers=(), **arguments):
    with LocalServer() as server:
        meter.gauges = lambda: {"workers": metric(server, "workers")}
        place = {"server": server.address, "connection": agent_client.Connection(direct=direct)}
        _collect(meter, make_vec_env(env_id, count, 0, env_kwargs=arguments, wrappers=wrappers, **place), threads)


def local(meter, env_id, count, threads, kind, wrappers=(), **arguments):
    def wrap(env):
        for name, settings in wrappers:
            env = getattr(gymnasium.wrappers, name)(env, **settings)
        return env

    os.environ["OPENCV_FOR_THREADS_NUM"] = "1"  # As in our workers.
    arguments = {"env_kwargs": arguments, "wrapper_class": wrap, "vec_env_cls": getattr(vec_env, kind)}
    arguments["vec_env_kwargs"] = {"start_method": "fork"} if kind == "SubprocVecEnv" else {}
    env_id = f"ale_py:{env_id}" if env_id.startswith("ALE/") else env_id
    _collect(meter, env_util.make_vec_env(env_id, count, 0, **arguments), threads)


def _collect(meter, envs, threads):
    torch.set_num_threads(threads)
    policy = "CnnPolicy" if len(envs.observation_space.shape) == 3 else "MlpPolicy"
    with contextlib.closing(envs):
        Collector(policy, envs, n_steps=256, seed=0, device="cpu").learn(10**12, lambda *_: meter.tick(envs.num_envs))
