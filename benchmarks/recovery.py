"""Times the step that follows a kill, at several points of long episodes.

    python benchmarks/recovery.py

Every result is compared with that of a local vector.
"""

import contextlib
import time

import ale_py
import gymnasium
import numpy as np
import psutil
from gymnasium.vector import SyncVectorEnv

import agent_client
from env_service.common.local_server import LocalServer

NUM_ENVS = 16
KILLS = (1, 30, 100, 300, 700, 1000, 1300, 1700, 2500, 5000)
PREPROCESSING = [("AtariPreprocessing", {}), ("FrameStackObservation", {"stack_size": 4})]
# Breakout's episodes last as long as the ball is never served.
CASES = {
    "Breakout, raw": ("ALE/Breakout-v5", {}, [], [0, 2, 3]),
    "Breakout, preprocessed": ("ALE/Breakout-v5", {"frameskip": 1}, PREPROCESSING, [0, 2, 3]),
    "Swimmer, without its time limit": ("Swimmer-v5", {"max_episode_steps": -1}, [], None),
}


def pauses(server, env_id, arguments, wrappers, choices):
    def make_local():
        env = gymnasium.make(env_id, **arguments)
        for name, settings in wrappers:
            env = getattr(gymnasium.wrappers, name)(env, **settings)
        return env

    rng, local = np.random.default_rng(0), SyncVectorEnv([make_local] * NUM_ENVS)
    with agent_client.make_vec(env_id, NUM_ENVS, server=server.address, wrappers=wrappers, **arguments) as remote:
        remote.reset(seed=0), local.reset(seed=0), local.action_space.seed(0)
        for step in range(max(KILLS) + 1):
            actions = rng.choice(choices, NUM_ENVS) if choices else local.action_space.sample()
            if step in KILLS:
                kill_workers(server)
            started = time.perf_counter()
            result = remote.step(actions)
            if step in KILLS:
                yield time.perf_counter() - started
            assert all(map(np.array_equal, result[:4], local.step(actions))), f"step {step} is wrong"
        assert remote.stats.recoveries == len(KILLS)


def kill_workers(server):
    for process in psutil.Process(server.pid).children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.name() == "stepwire-worker":
                process.kill()


def main():
    gymnasium.register_envs(ale_py)
    print(f"| {NUM_ENVS} environments | Median pause (s) | Longest (s) |\n| --- | --- | --- |")
    with LocalServer() as server:
        for name, case in CASES.items():
            seconds = list(pauses(server, *case))
            print(f"| {name} | {np.median(seconds):.2f} | {max(seconds):.2f} |", flush=True)


if __name__ == "__main__":
    main()
