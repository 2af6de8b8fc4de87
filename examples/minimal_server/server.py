"""The least that a stepwire server must do, written from the proto alone. It imports nothing of stepwire.

    pip install grpcio grpcio-tools
    python server.py --port 50051

The game is a corridor: start somewhere in it, and walk left (0) or right (1) to the door at its right end.
"""

import argparse
import random
import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

# Compiles the protos on the spot. In another language, run protoc with its gRPC plug-in instead.
sys.path.append(str(Path(__file__).resolve().parents[2] / "protos"))
values = grpc.protos("stepwire/v1/value.proto")
pb, services = grpc.protos_and_services("stepwire/v1/environment.proto")

ENV_ID = "example/Corridor-v0"
DOOR = 8
MAX_STEPS = 20
MAX_SESSIONS = 16  # each holds a thread, and any more are refused


class Corridor:
    def __init__(self):
        self.random = random.Random()  # one for each game, so that a seed decides its episodes
        self.position = None

    def reset(self, seed):
        if seed is not None:
            self.random.seed(seed)
        self.position, self.steps = self.random.randrange(DOOR), 0

    def step(self, action):
        """Return the reward, whether the door is reached, and whether time is up."""
        self.position = min(max(self.position + (1 if action else -1), 0), DOOR)
        self.steps += 1
        return (1.0 if self.position == DOOR else -0.1), self.position == DOOR, self.steps >= MAX_STEPS


def floats(*numbers):
    data = struct.pack(f"<{len(numbers)}f", *numbers)
    return values.Tensor(dtype=values.D_TYPE_FLOAT32, shape=[len(numbers)], data=data)


def whole_number(value):
    """Clients send an `integer`, or one element of any integer dtype. Anything else gives None."""
    kind = value.WhichOneof("kind")
    if kind == "integer":
        return value.integer
    if kind in ("scalar", "tensor"):
        tensor = getattr(value, kind)
        if not tensor.shape and values.D_TYPE_INT8 <= tensor.dtype <= values.D_TYPE_UINT64:
            return int.from_bytes(tensor.data, "little", signed=tensor.dtype <= values.D_TYPE_INT64)
    return None


def error(code, message):
    return pb.SessionResponse(error=pb.Error(code=code, message=message))


def answer_open(request):
    if not request.HasField("open"):
        return error(pb.ERROR_CODE_INVALID_ARGUMENT, "The first request must be `open`.")
    if request.open.env_id != ENV_ID:
        return error(pb.ERROR_CODE_NOT_FOUND, f"This server offers only {ENV_ID}.")
    if request.open.form not in (pb.FORM_UNSPECIFIED, pb.FORM_SINGLE):
        return error(pb.ERROR_CODE_UNSUPPORTED, "This server offers only FORM_SINGLE.")
    if request.open.wrappers or request.open.arguments.dict.entries:
        return error(pb.ERROR_CODE_INVALID_ARGUMENT, f"{ENV_ID} takes no arguments and no wrappers.")
    observations = values.Space(box=values.BoxSpace(low=floats(0), high=floats(DOOR)))
    actions = values.Space(discrete=values.DiscreteSpace(n=2))
    return pb.SessionResponse(open=pb.OpenResponse(env_id=ENV_ID, observation_space=observations, action_space=actions))


def answer(game, request):
    if request.HasField("reset"):
        game.reset(whole_number(request.reset.seeds[0]) if request.reset.seeds else None)
        return pb.SessionResponse(reset=pb.ResetResponse(observation=values.Value(tensor=floats(game.position))))
    if not request.HasField("step"):
        return error(pb.ERROR_CODE_UNSUPPORTED, "This server answers only `reset` and `step`.")
    if game.position is None:
        return error(pb.ERROR_CODE_RESET_NEEDED, "Reset before the first step.")
    action = whole_number(request.step.action)
    if action not in (0, 1):
        return error(pb.ERROR_CODE_INVALID_ARGUMENT, "An action is 0 or 1.")
    reward, terminated, truncated = game.step(action)
    step = pb.StepResponse(
        observation=values.Value(tensor=floats(game.position)),
        reward=values.Value(real=reward),
        terminated=values.Value(boolean=terminated),
        truncated=values.Value(boolean=truncated),
    )
    return pb.SessionResponse(step=step)


class Service(services.EnvironmentServiceServicer):
    def ListEnvironments(self, request, context):
        return pb.ListEnvironmentsResponse(environments=[pb.Offer(env_id=ENV_ID, forms=[pb.FORM_SINGLE])])

    def Session(self, requests, context):
        opened = answer_open(next(requests, pb.SessionRequest()))
        yield opened
        if opened.HasField("open"):
            game = Corridor()
            for request in requests:
                yield answer(game, request)


def main():
    parser = argparse.ArgumentParser(description="Serve a corridor on loopback.")
    parser.add_argument("--port", type=int, default=50051, help="0 picks a free one")
    wanted = parser.parse_args().port
    # Clients ping every 2 seconds, and by default gRPC hangs up on that. It would also share a port that is in use.
    options = [("grpc.http2.min_ping_interval_without_data_ms", 1000), ("grpc.so_reuseport", 0)]
    server = grpc.server(ThreadPoolExecutor(MAX_SESSIONS), options=options, maximum_concurrent_rpcs=MAX_SESSIONS)
    services.add_EnvironmentServiceServicer_to_server(Service(), server)
    port = server.add_insecure_port(f"127.0.0.1:{wanted}")
    server.start()
    print(f"listening on 127.0.0.1:{port}", flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    main()
