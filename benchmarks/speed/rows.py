"""Every race: who takes part, in which settings, and what we aim for."""

import os

from benchmarks.speed.race import Entry, Row, Target, versus

CORES = len(os.sched_getaffinity(0))
FRAME_BYTES = 210 * 160 * 3
RPC_PEERS = ("dm_env_rpc", "OpenEnv")
UNTUNED = "OpenEnv untuned"

CARTPOLE = {"env_id": "CartPole-v1"}
UPDATES = {"env": "CartPole-v1", "batch_size": 128, "replay_size": 100_000, "lr": 1e-3}
TRAINING = UPDATES | {"hidden": [128, 128], "train_freq": 4, "target_every": 100, "learning_starts": 1_000}
TRAINING |= {"epsilon_steps": 10_000, "epsilon_end": 0.02, "steps": 10_000_000}
REPLAY = {"size": 1_000_000, "batch_size": 256, "alpha": 0.6, "beta": 0.4}
PREPROCESSED = {"frameskip": 1, "wrappers": ["AtariPreprocessing", ("FrameStackObservation", {"stack_size": 4})]}


def each_width(name, function, arguments, knob):
    """One entry with a single thread, worker or server, and one with as many as there are cores."""
    return [
        Entry(name, function, arguments | {knob: count}, f"{count} {knob if count > 1 else knob[:-1]}")
        for count in sorted({1, CORES})
    ]


def ours(work):
    return each_width("stepwire", "stepping.remote", work, "workers")


def vector_env(mode, work):
    return Entry(f"{mode.title()}VectorEnv", "stepping.local", work | {"vectorization_mode": mode})


def batched(env_id, count):
    work = {"env_id": env_id, "count": count, "vectorization_mode": "vector_entry_point"}
    return [Entry("stepwire", "stepping.remote", work), Entry("in process", "stepping.local", work)]


def cartpole_1():
    entries = [
        Entry("stepwire", "stepping.remote", CARTPOLE | {"count": 1}),
        Entry("dm_env_rpc", "peer_dm_env_rpc.one_stream", CARTPOLE),
        Entry("OpenEnv", "peer_openenv.sessions", CARTPOLE | {"count": 1, "servers": 1}),
        Entry(UNTUNED, "peer_openenv.sessions", CARTPOLE | {"count": 1, "servers": 1, "tuned": False}),
    ]
    targets = [versus(1.3, *RPC_PEERS), versus(None, "dm_env_rpc"), versus(None, UNTUNED)]
    return Row("CartPole × 1", "steps", entries, targets)


def cartpole_64():
    work, packed = CARTPOLE | {"count": 64}, "dm_env_rpc with all in one world"
    entries = [
        *ours(work),
        *each_width("dm_env_rpc", "peer_dm_env_rpc.many_streams", work, "servers"),
        *each_width("OpenEnv", "peer_openenv.sessions", work, "servers"),
        *each_width(UNTUNED, "peer_openenv.sessions", work | {"tuned": False}, "servers"),
        Entry(packed, "peer_dm_env_rpc.one_stream", CARTPOLE | {"packed": 64}),
        vector_env("async", work),
        vector_env("sync", work),
    ]
    targets = [versus(20, *RPC_PEERS), *(versus(None, name) for name in ("dm_env_rpc", UNTUNED, packed))]
    targets += [versus(5, "AsyncVectorEnv"), versus(0.7, "SyncVectorEnv")]
    return Row("CartPole × 64", "steps", entries, targets)


def cartpole_4096():
    pools = each_width("EnvPool", "peers.envpool", CARTPOLE | {"count": 4096}, "threads")
    targets = [versus(3, "EnvPool"), versus(0.6, "in process")]
    return Row("CartPole × 4,096, batched", "steps", [*batched("CartPole-v1", 4096), *pools], targets)


def pong():
    work = {"env_id": "ALE/Pong-v5", "count": 16}
    streams = each_width("dm_env_rpc", "peer_dm_env_rpc.many_streams", work, "servers")
    share = Target("Bytes sent ÷ raw", lambda got: got.of("stepwire", key="wire_bytes") / FRAME_BYTES, at_most=0.1)
    targets = [versus(2.5, "dm_env_rpc"), versus(0.9, "AsyncVectorEnv"), share]
    return Row("Pong × 16, raw RGB", "steps", [*ours(work), *streams, vector_env("async", work)], targets)


def atari():
    work = {"env_id": "ALE/Pong-v5", "count": 16, "workers": CORES, **PREPROCESSED}
    return Row("Pong × 16, preprocessed", "steps", [Entry("stepwire", "stepping.remote", work)], [])


def cheetah():
    work = {"env_id": "HalfCheetah-v5", "count": 16}
    entries = [*ours(work), vector_env("sync", work), vector_env("async", work)]
    return Row("HalfCheetah × 16", "steps", entries, [versus(1, "SyncVectorEnv", "AsyncVectorEnv")])


def game(name, *targets, rivals=()):
    return Row(f"{name} × 1,024", "steps", [*batched(f"stepwire/{name}-v0", 1024), *rivals], list(targets))


def clients():
    few, many = "4 clients", "64 clients"
    entries = [Entry(f"{count} clients", "stepping.clients", CARTPOLE | {"count": count}) for count in (4, 64)]
    fairness = Target("The slowest of 64 ÷ their mean", lambda got: got.of(many, key="slowest"), 0.5)
    costs = [
        Target(
            f"CPU for a step in the {who}, 64 ÷ 4", lambda got, key=key: got.of(many, key=key) / got.of(few, key=key)
        )
        for who, key in (("clients", "cpu"), ("server", "server_cpu"))
    ]
    return Row("Clients of one server", "steps", entries, [versus(0.8, few, ours=many), fairness, *costs])


def updates(width, goal):
    work = UPDATES | {"hidden": [width, width]}
    entries = [Entry("stepwire", "learning.updates", work), *each_width("SB3", "peers.sb3_updates", work, "threads")]
    return Row(f"DQN updates, 2 × {width}", "updates", entries, [versus(goal, "SB3")])


def training(count):
    work, far = TRAINING | {"num_envs": count}, "stepwire 5 ms away"
    entries = [
        Entry("stepwire", "learning.training", work),
        Entry(far, "learning.training", work | {"delay": 0.005}),
        *each_width("SB3", "peers.sb3_training", work, "threads"),
    ]
    targets = [versus(2, "SB3"), versus(0.8, "stepwire", ours=far)]
    return Row(f"DQN training, CartPole × {count}", "steps", entries, targets)


def replay():
    entries = [Entry("stepwire", "data.prioritised", REPLAY), Entry("cpprb", "peers.cpprb", REPLAY)]
    return Row("Prioritised replay of a million", "batches", entries, [versus(1, "cpprb")])


def advice(pairs):
    return [
        Entry(name, "data.potentials", {"pairs": pairs, "batch_size": size})
        for name, size in (("64 states a call", 64), ("one state a call", 1))
    ]


def potentials():
    plain, tuned = "a Python loop", "a tuned Python loop"
    loops = [
        Entry(name, "data.potentials_by_loop", {"pairs": 10_000, "tuned": name == tuned}) for name in (plain, tuned)
    ]
    many, one = entries = advice(10_000)
    targets = [versus(1000, plain, ours=many.name), versus(1000, plain, ours=one.name)]
    return Row("Potentials, 10,000 pairs", "states", entries + loops, [*targets, versus(None, tuned, ours=many.name)])


def many_potentials():
    entries = advice(400_000)
    memory = Target("MB that a call of 64 allocates", lambda got: got.of(entries[0].name, key="bytes") / 1e6)
    return Row("Potentials, 400,000 pairs", "states", entries, [memory])


def tenfold(what, unit, function, knob, usual, arguments=None):
    """Ten times the job may take ten times the time, which is to say that the rate holds, and ten times the memory."""
    small, large = entries = [
        Entry(f"{n:,} {what}", function, {**(arguments or {}), knob: n}) for n in (usual, 10 * usual)
    ]
    targets = [
        Target("Growth of time", lambda got: 10 * got.median(small) / got.median(large), at_most=10),
        Target("Growth of memory", lambda got: got.median(large, "bytes") / got.median(small, "bytes"), at_most=10),
    ]
    return Row(f"Ten times the {what}", unit, entries, targets)


ROWS = {
    "cartpole-1": cartpole_1(),
    "cartpole-64": cartpole_64(),
    "cartpole-4096": cartpole_4096(),
    "pong": pong(),
    "atari": atari(),
    "cheetah": cheetah(),
    "lane": game("Lane", versus(0.7, "in process")),
    "keepaway": game(
        "KeepAway", versus(0.7, "in process"), versus(100, "mpe2"), rivals=[Entry("mpe2", "stepping.mpe2", {})]
    ),
    "clients": clients(),
    "updates-64": updates(64, 2),
    "updates-256": updates(256, 1.5),
    "training-8": training(8),
    "training-64": training(64),
    "replay": replay(),
    "potentials": potentials(),
    "potentials-400k": many_potentials(),
    "scale-envs": tenfold("environments", "steps", "stepping.remote", "count", 32, CARTPOLE),
    "scale-clients": tenfold("clients", "steps", "stepping.clients", "count", 8, CARTPOLE),
    "scale-replay": tenfold("transitions in a replay", "added", "data.filling", "size", 100_000),
    "scale-demos": tenfold("demonstrations", "loaded", "data.demonstrations", "episodes", 10),
}
