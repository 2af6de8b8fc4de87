"""Every race: who takes part, in which settings, and who is compared with whom."""

import os

from benchmarks.speed.race import Entry, Ratio, Row

CORES = len(os.sched_getaffinity(0))
PATHS = {"on one machine": True, "over gRPC alone": False}  # Each has its value of `Connection.direct`.

CARTPOLE = {"env_id": "CartPole-v1"}
UPDATES = {"env": "CartPole-v1", "batch_size": 128, "replay_size": 100_000, "lr": 1e-3}
TRAINING = UPDATES | {"hidden": [128, 128], "train_freq": 4, "target_every": 100, "learning_starts": 1_000}
TRAINING |= {"epsilon_steps": 10_000, "epsilon_end": 0.02, "steps": 10_000_000}
REPLAY = {"size": 1_000_000, "batch_size": 256, "alpha": 0.6, "beta": 0.4}
PREPROCESSED = {"frameskip": 1, "wrappers": [("AtariPreprocessing", {}), ("FrameStackObservation", {"stack_size": 4})]}


def each_width(name, function, arguments, knob, counts=(1, CORES)):
    """An entry for each number of threads or servers."""
    return [
        Entry(name, function, arguments | {knob: count}, f"{count} {knob if count > 1 else knob[:-1]}")
        for count in sorted(set(counts))
    ]


def each_path(name, function, arguments):
    return [Entry(f"{name} {path}", function, arguments | {"direct": direct}) for path, direct in PATHS.items()]


def vector_envs(work, modes=("sync", "async")):
    return [Entry(f"{mode.title()}VectorEnv", "stepping.local", work | {"vectorization_mode": mode}) for mode in modes]


def versus(rival, ours):
    return Ratio(rival, lambda results: [results.of(entry.name) / results.of(rival) for entry in ours])


def stepping(title, work, peers):
    """Both of our paths, against each peer."""
    ours = each_path("stepwire", "stepping.remote", work)
    rivals = dict.fromkeys(peer.name for peer in peers)
    return Row(title, "steps", ours + peers, [versus(rival, ours) for rival in rivals])


def cartpole_1():
    work = CARTPOLE | {"count": 1}
    peers = [
        Entry("OpenEnv", "peer_openenv.sessions", work | {"servers": 1}),
        Entry("dm_env_rpc", "peer_dm_env_rpc.one_stream", CARTPOLE),
    ]
    return stepping("CartPole × 1", work, peers)


def cartpole_64():
    work = CARTPOLE | {"count": 64}
    peers = [
        *vector_envs(work),
        *each_width("OpenEnv", "peer_openenv.sessions", work, "servers"),
        *each_width("dm_env_rpc", "peer_dm_env_rpc.many_streams", work, "servers"),
        Entry("dm_env_rpc with all in one world", "peer_dm_env_rpc.one_stream", CARTPOLE | {"packed": 64}),
    ]
    return stepping("CartPole × 64", work, peers)


def mujoco(name):
    work = {"env_id": f"{name}-v5", "count": 16}
    return stepping(f"{name} × 16", work, vector_envs(work))


def pong(preprocessed):
    work = {"env_id": "ALE/Pong-v5", "count": 16, **(PREPROCESSED if preprocessed else {})}
    alike = {"game": "pong", "count": 16, "preprocessed": preprocessed}
    peers = vector_envs(work) + each_width("AtariVectorEnv", "peers.ale", alike, "threads", (min(CORES, 16), 16))
    return stepping(f"Pong × 16, {'preprocessed' if preprocessed else 'raw'}", work, peers)


def sleepers():
    work = {"env_id": f"{__package__}.sleeper:Sleeper-v0", "count": 16}
    return stepping("A sleep of 20 ms × 16", work, vector_envs(work, ["async"]))


def sb3_rollouts(title, work):
    """Each with one torch thread and with one for each core."""
    work = work | {"count": 16}
    ours = {f"stepwire {path}": work | {"direct": direct} for path, direct in PATHS.items()}
    peers = {kind: work | {"kind": kind} for kind in ("DummyVecEnv", "SubprocVecEnv")}
    entries = [
        entry
        for function, contenders in (("rollouts.remote", ours), ("rollouts.local", peers))
        for name, arguments in contenders.items()
        for entry in each_width(name, function, arguments, "threads")
    ]
    ratios = [Ratio(peer, lambda got, peer=peer: [got.of(name) / got.of(peer) for name in ours]) for peer in peers]
    return Row(f"SB3's PPO rollouts, {title} × 16", "steps", entries, ratios)


def batched(name, env_id, count, peers=()):
    work = {"env_id": env_id, "count": count, "vectorization_mode": "vector_entry_point"}
    peers = [Entry("the same in process", "stepping.local", work), *peers]
    return stepping(f"{name} × {count:,}, batched", work, peers)


def cartpole_4096():
    pools = each_width("EnvPool", "peers.envpool", CARTPOLE | {"count": 4096}, "threads")
    return batched("CartPole", "CartPole-v1", 4096, pools)


def clients():
    few, many = (
        each_path(f"{n} clients", "stepping.clients", CARTPOLE | {"count": 1, "processes": n}) for n in (4, 64)
    )
    ratios = [
        Ratio("4 clients", lambda got: [got.median(a) / got.median(b) for a, b in zip(many, few, strict=True)]),
        Ratio("their mean, for the slowest", lambda got: [got.median(entry, "slowest") for entry in many]),
    ]
    return Row("64 clients of one server", "steps", few + many, ratios)


def learning(title, unit, ours, peers):
    """Each of our entries against the one peer."""
    rival = peers[0].name
    ratios = [Ratio(f"{entry.name} ÷ {rival}", versus(rival, [entry]).values) for entry in ours]
    return Row(title, unit, ours + peers, ratios, "Learning")


def updates(width):
    work = UPDATES | {"hidden": [width, width]}
    peers = each_width("SB3", "peers.sb3_updates", work, "threads")
    return learning(f"DQN updates, 2 × {width}", "updates", [Entry("stepwire", "learning.updates", work)], peers)


def training(count):
    work = TRAINING | {"num_envs": count}
    ours = [
        Entry("stepwire on one machine", "learning.training", work),
        Entry("stepwire 5 ms away", "learning.training", work | {"delay": 0.005}),
    ]
    peers = each_width("SB3", "peers.sb3_training", work, "threads")
    return learning(f"DQN training, CartPole × {count}", "steps", ours, peers)


def replay():
    ours, peer = Entry("stepwire", "data.prioritised", REPLAY), Entry("cpprb", "peers.cpprb", REPLAY)
    return learning("Prioritised replay of a million", "batches", [ours], [peer])


def advice():
    entries = [
        Entry(f"{pairs:,} pairs, {size} a call", "data.advice", {"pairs": pairs, "batch_size": size})
        for pairs in (10_000, 400_000)
        for size in (1, 64)
    ]
    return Row("Action advice", "states", entries, [], "Learning")


ROWS = {
    "cartpole-1": cartpole_1(),
    "cartpole-64": cartpole_64(),
    "cheetah": mujoco("HalfCheetah"),
    "walker": mujoco("Walker2d"),
    "pong": pong(preprocessed=False),
    "pong-preprocessed": pong(preprocessed=True),
    "sleep": sleepers(),
    "sb3-walker": sb3_rollouts("Walker2d", {"env_id": "Walker2d-v5"}),
    "sb3-pong": sb3_rollouts("preprocessed Pong", {"env_id": "ALE/Pong-v5", **PREPROCESSED}),
    "cartpole-4096": cartpole_4096(),
    "lane": batched("Lane", "stepwire/Lane-v0", 1024),
    "keepaway": batched("KeepAway", "stepwire/KeepAway-v0", 1024),
    "clients": clients(),
    "updates-64": updates(64),
    "updates-256": updates(256),
    "training-8": training(8),
    "training-64": training(64),
    "replay": replay(),
    "advice": advice(),
}
