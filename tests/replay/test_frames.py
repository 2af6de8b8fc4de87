"""A replay of stacked frames, against one of the same observations flattened, which keeps each whole."""

from dataclasses import asdict, replace

import numpy as np
import pytest

from agent_client.replay.records import Transitions
from agent_client.replay.replay import Replay
from agent_client.training import checkpoint, pages
from agent_client.training.checkpoint import read_checkpoint, write_checkpoint
from tests.support.runs import differences

FRAME = (16, 16)


def episode(rng, number, length, stack=4, end="terminated", noise=0.0, dtype=np.uint8):
    """Padded as Gymnasium pads. A share `noise` of its stacks have nothing in common with their neighbours."""
    frames = rng.integers(256, size=(length + stack, *FRAME)).astype(dtype)
    frames[: stack - 1] = frames[stack - 1] * (number % 2)
    states = np.stack([frames[time : time + stack] for time in range(length + 1)])
    for time in np.flatnonzero(rng.random(length + 1) < noise):
        states[time] = rng.integers(256, size=states[time].shape)
    if states.dtype.kind == "f":
        states[states == 7], states[states == 8] = np.nan, -0.0
    times = np.arange(length)
    steps = Transitions(
        observations=states[:-1],
        actions=np.stack([np.full(length, number), times], axis=1),
        rewards=rng.normal(size=length),
        next_observations=states[1:],
        terminated=(times == length - 1) & (end == "terminated"),
        truncated=(times == length - 1) & (end == "truncated"),
        episodes=np.full(length, number),
        times=times,
    )
    return steps, states


def flat(record):
    rows = len(record.observations)
    return replace(
        record,
        observations=record.observations.reshape(rows, -1),
        next_observations=record.next_observations.reshape(rows, -1),
    )


def joined(parts):
    arrays = [name for name, value in vars(parts[0]).items() if isinstance(value, np.ndarray)]
    return Transitions(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in arrays})


def deliveries(rng, episodes):
    """As from actors with several environments each: steps interleave, come in bursts, and now and then go missing."""
    width, given = rng.integers(1, 9), dict.fromkeys(range(len(episodes)), 0)
    while given:
        parts = []
        for _ in range(rng.integers(1, 5)):
            for k in [k for k in list(given)[:width] if rng.random() < 0.7]:
                if given[k] == 0 or rng.random() > 0.03:
                    parts.append(episodes[k].take(slice(given[k], given[k] + 1)))
                given[k] += 1
                if given[k] == len(episodes[k]):
                    del given[k]
        if parts:
            yield joined(parts)


def scenario(seed):
    rng = np.random.default_rng(seed)
    shape = {"stack": int(rng.integers(2, 6)), "dtype": [np.uint8, np.uint8, np.float32][seed % 3]}
    ends, noise, first = ["terminated", "truncated", "lost"], rng.choice([0, 0.1, 1]), 3
    demos = [episode(rng, k, rng.integers(1, 9), **shape) for k in range(first)]
    played = [
        episode(rng, k, rng.integers(1, 25), end=rng.choice(ends), noise=noise, **shape) for k in range(first, 30)
    ]
    return rng, [steps for steps, _ in demos + played], [states for _, states in demos + played]


def start(replay, episodes, seed):
    """The first step decides that these are stacks, whatever comes later."""
    if seed % 4:
        replay.protect(episodes[:3])
    else:
        replay.add(episodes[0])


def frames_held(replay):
    pool = replay.state_dict()["store"]["pool"]
    return len(pool["frames"])


@pytest.fixture
def reloaded(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "ONE_FILE_BYTES", 0)
    monkeypatch.setattr(pages, "PAGE_BYTES", 1 << 15)

    def through_the_disk(replay, **options):
        write_checkpoint(tmp_path / "c", replay.state_dict())
        other = Replay(8, np.random.default_rng(), **options)
        other.load_state_dict(read_checkpoint(tmp_path / "c"))
        return other

    return through_the_disk


@pytest.mark.parametrize("seed", range(24))
def test_batches_are_those_of_a_replay_that_keeps_stacks_whole(seed, reloaded):
    rng, episodes, _ = scenario(seed)
    capacity, alpha = int(rng.integers(8, 150)), 0.6 * (seed % 2)
    pooled, whole = (Replay(capacity, np.random.default_rng(0), alpha=alpha) for _ in range(2))
    start(pooled, episodes, seed)
    start(whole, [flat(one) for one in episodes], seed)
    assert pooled.state_dict()["store"]["pool"]
    assert not whole.state_dict()["store"]["pool"]
    for new in deliveries(rng, episodes[3:]):
        pooled.add(new)
        whole.add(flat(new))
        if rng.random() < 0.05:
            pooled = reloaded(pooled, alpha=alpha)
        options = {"gamma": 0.9, "n_step": int(rng.integers(1, 5)), "demo_share": rng.choice([None, 0.25])}
        batch, expected = pooled.sample(16, **options), whole.sample(16, **options)
        assert batch.observations.shape[1:] == new.observations.shape[1:]
        assert differences(asdict(flat(batch)), asdict(expected)) == []
        for replay in (pooled, whole):
            replay.set_priorities(batch.rows, np.abs(batch.returns) + 0.1)
    assert pooled.observations().tobytes() == whole.observations().tobytes()


@pytest.mark.parametrize("seed", range(12))
def test_short_of_memory_it_evicts_early_and_what_is_left_is_true(seed, reloaded):
    rng, episodes, states = scenario(seed)
    options = {"alpha": 0.6 * (seed % 2), "max_bytes": int(rng.integers(50, 300)) * states[0][0, 0].nbytes}
    replay, twin = (Replay(10**6, np.random.default_rng(0), **options) for _ in range(2))
    for one in (replay, twin):
        start(one, episodes, seed)
    allowed = options["max_bytes"] // states[0][0, 0].nbytes + (frames_held(replay) if seed % 4 else 0)
    for new in deliveries(rng, episodes[3:]):
        replay.add(new)
        twin.add(new)
        if rng.random() < 0.1:
            twin = reloaded(twin, **options)
        batch = replay.sample(16, gamma=1)
        assert differences(asdict(batch), asdict(twin.sample(16, gamma=1))) == []
        for (number, time), seen, then in zip(batch.actions, batch.observations, batch.next_observations, strict=True):
            assert seen.tobytes() + then.tobytes() == states[number][time : time + 2].tobytes()
        assert frames_held(replay) <= allowed
    assert replay.demonstrated == (sum(map(len, episodes[:3])) if seed % 4 else 0)
    known = {state.tobytes() for one in states for state in one}
    assert {state.tobytes() for state in replay.observations()} <= known


def test_a_frame_is_kept_once_and_the_memory_limit_counts_it_once():
    rng = np.random.default_rng(0)
    replay = Replay(1000, rng, max_bytes=400_000)  # Whole stacks would fill that with 380 steps.
    for number in range(1, 60, 2):
        replay.add(episode(rng, number, 99)[0])
    assert len(replay) == 990
    assert 1000 <= frames_held(replay) <= 1004


@pytest.mark.parametrize("seed", range(1, 5))
def test_whole_stacks_of_version_1_are_pooled_on_loading(seed):
    rng = np.random.default_rng(seed)
    episodes = [episode(rng, 2 * k + 1, 30)[0] for k in range(12)]
    whole, pooled = (Replay(100, np.random.default_rng(0)) for _ in range(2))
    start(whole, [flat(one) for one in episodes], seed)
    arriving = list(deliveries(rng, episodes[3:]))
    for new in arriving[:-5]:
        whole.add(flat(new))
    state = whole.state_dict()
    del state["store"]["pool"]
    columns = state["store"]["columns"]
    columns["observation"] = columns["observation"].reshape(-1, 4, *FRAME)
    pooled.load_state_dict(state)
    assert frames_held(pooled) < 1.5 * len(columns["observation"])
    for new in arriving[-5:]:
        whole.add(flat(new))
        pooled.add(new)
        assert differences(asdict(flat(pooled.sample(200, gamma=1))), asdict(whole.sample(200, gamma=1))) == []
