"""dm_env_rpc as a contender. It ships no server, so this module is also one, with a world for each stream."""

import asyncio
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import gymnasium
import numpy as np
from dm_env_rpc.v1 import async_connection, connection, dm_env_rpc_pb2_grpc, spec_manager, tensor_utils
from dm_env_rpc.v1 import dm_env_rpc_pb2 as pb

from benchmarks.speed.meter import helpers, random_actions

ACTION, OBSERVATION, REWARD, ENDED = 1, 2, 3, 4


def make(env_id, packed):
    return gymnasium.make_vec(env_id, packed, vectorization_mode="sync") if packed else gymnasium.make(env_id)


def specs_of(env, packed):
    def spec(name, shape, dtype):
        return pb.TensorSpec(name=name, shape=shape, dtype=tensor_utils.np_type_to_data_type(np.dtype(dtype)))

    each = [packed] if packed else []
    observations = {
        OBSERVATION: spec("observation", env.observation_space.shape, env.observation_space.dtype),
        REWARD: spec("reward", each, np.float64),
        **({ENDED: spec("ended", each, bool)} if packed else {}),
    }
    actions = {ACTION: spec("action", env.action_space.shape, env.action_space.dtype)}
    return pb.ActionObservationSpecs(actions=actions, observations=observations)


class Worlds(dm_env_rpc_pb2_grpc.EnvironmentServicer):
    """The least that the protocol asks. With `packed`, a world is that many environments."""

    def __init__(self, env_id, packed):
        self._env_id, self._packed = env_id, packed

    def Process(self, requests, context):
        env, starting = make(self._env_id, self._packed), True
        specs = specs_of(env, self._packed)
        actions, observations = spec_manager.SpecManager(specs.actions), spec_manager.SpecManager(specs.observations)
        for request in requests:
            if request.HasField("create_world"):
                yield pb.EnvironmentResponse(create_world=pb.CreateWorldResponse(world_name="world"))
            elif request.HasField("join_world"):
                yield pb.EnvironmentResponse(join_world=pb.JoinWorldResponse(specs=specs))
            else:
                if starting:
                    (observation, _), reward = env.reset(), np.zeros(self._packed or ())
                    ended = reward != 0
                else:
                    observation, reward, terminated, truncated, _ = env.step(
                        actions.unpack(request.step.actions)["action"]
                    )
                    ended = terminated | truncated
                values = {"observation": observation, "reward": reward, **({"ended": ended} if self._packed else {})}
                starting = not self._packed and ended
                state = pb.TERMINATED if starting else pb.RUNNING
                yield pb.EnvironmentResponse(step=pb.StepResponse(state=state, observations=observations.pack(values)))


class Player:
    """Packs and unpacks as `DmEnvAdaptor` does, which has no asynchronous form, but skips that class's own work."""

    def __init__(self, joined):
        self._actions = spec_manager.SpecManager(joined.specs.actions)
        self._observations = spec_manager.SpecManager(joined.specs.observations)
        self._wanted = list(joined.specs.observations)

    def request(self, action):
        return pb.StepRequest(actions=self._actions.pack({"action": action}), requested_observations=self._wanted)

    def read(self, response):
        return self._observations.unpack(response.observations)


def one_stream(meter, env_id, packed=0):
    actions = itertools.cycle(random_actions(make(env_id, packed).action_space))
    with helpers(__name__, env_id, str(packed)) as (address,), grpc.insecure_channel(address) as channel:
        link = connection.Connection(channel)
        player = Player(link.send(pb.JoinWorldRequest(world_name=link.send(pb.CreateWorldRequest()).world_name)))
        while meter.tick(packed or 1):
            player.read(link.send(player.request(next(actions))))


def many_streams(meter, env_id, count, servers):
    actions = itertools.cycle(random_actions(make(env_id, 0).action_space, 257))

    async def step(link, player):
        return player.read(await link.send(player.request(next(actions))))

    async def play(addresses):
        channels, seats = [grpc.aio.insecure_channel(address) for address in addresses], []
        for channel in itertools.islice(itertools.cycle(channels), count):
            link = async_connection.AsyncConnection(channel)
            world = await link.send(pb.CreateWorldRequest())
            seats.append((link, Player(await link.send(pb.JoinWorldRequest(world_name=world.world_name)))))
        await asyncio.gather(*(step(*seat) for seat in seats))
        while meter.tick(count):
            await asyncio.gather(*(step(*seat) for seat in seats))
        for channel in channels:
            await channel.close()

    with helpers(__name__, env_id, "0", count=servers) as addresses:
        asyncio.run(play(addresses))


if __name__ == "__main__":
    server = grpc.server(ThreadPoolExecutor(128))
    dm_env_rpc_pb2_grpc.add_EnvironmentServicer_to_server(Worlds(sys.argv[1], int(sys.argv[2])), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    server.wait_for_termination()
