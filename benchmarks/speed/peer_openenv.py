"""OpenEnv as a contender: a WebSocket session for each environment. This module is also its server."""

import asyncio
import contextlib
import itertools
import socket
import sys

import gymnasium
import numpy as np
import uvloop

from benchmarks.speed.meter import helpers, random_actions


def sessions(meter, env_id, count, servers):
    actions = itertools.cycle(random_actions(gymnasium.make(env_id).action_space, 257))

    async def step(env):
        result = await env.step({"move": int(next(actions))})
        return np.array(result.observation["values"], np.float32)

    async def play(addresses):
        from openenv.core import GenericEnvClient

        async with contextlib.AsyncExitStack() as stack:
            envs = []
            for address in itertools.islice(itertools.cycle(addresses), count):
                # No pings, because this loop stands still between its turns.
                client = GenericEnvClient(f"http://{address}", connect_timeout_s=120, websocket_ping_interval_s=None)
                envs.append(await stack.enter_async_context(client))
                await client.reset()
            while meter.tick(count):
                await (asyncio.gather(*map(step, envs)) if count > 1 else step(envs[0]))

    with helpers(__name__, env_id, count=servers) as addresses:
        uvloop.run(play(addresses))


def serve(env_id):
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(listener.getsockname()[1], flush=True)

    import uvicorn
    from openenv.core.env_server import Action, Environment, Observation, State, create_app

    class Move(Action):
        move: int

    class Seen(Observation):
        values: list[float]

    class Game(Environment):
        """The step after an episode's end resets it, as in a vector environment."""

        SUPPORTS_CONCURRENT_SESSIONS = True

        def __init__(self):
            super().__init__()
            self._env, self._ended = gymnasium.make(env_id), True

        def reset(self, seed=None, episode_id=None, **_):
            self._ended = False
            return Seen(values=self._env.reset(seed=seed)[0].tolist())

        def step(self, action, **_):
            if self._ended:
                return self.reset()
            observation, reward, terminated, truncated, _ = self._env.step(action.move)
            self._ended = terminated or truncated
            return Seen(values=observation.tolist(), reward=reward, done=self._ended)

        @property
        def state(self):
            return State()

        async def step_async(self, action, **_):
            """Having this saves the server a hop to a thread."""
            return self.step(action)

    app = create_app(Game, Move, Seen, max_concurrent_envs=128)
    tuning = {"loop": "uvloop", "ws_per_message_deflate": False}
    config = uvicorn.Config(app, log_level="warning", ws_ping_interval=None, **tuning)
    uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    serve(sys.argv[1])
