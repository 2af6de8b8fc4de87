"""The encoder factory: what it builds for each space, what a replay is given, and encoders of the user's own."""

import logging

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from gymnasium.vector.utils import batch_space
from torch import nn

import agent_client
from agent_client import DqnSettings, InputError
from agent_client.agents import encoders
from agent_client.agents.encoders import is_as_in_v1, make_encoder, register_encoder, unpack
from agent_client.agents.features import Features
from agent_client.agents.optimiser import NonFiniteError
from agent_client.framework import Episode, Replay, transitions_of
from agent_client.training.config import describe, from_description
from tests.support.runs import assert_resumes_exactly, saved

GODOT = Dict(obs=Box(-1, 1, (5,)), camera=Box(0, 255, (3, 37, 37), np.uint8))
MINIGRID = Dict(direction=Discrete(4), image=Box(0, 255, (7, 7, 3), np.uint8), mission=Text(5))
MIXED = Dict(
    a=Box(0, 1, (5, 5, 1), bool),
    b=Tuple([Text(3), Box(-3, 3, (2, 9, 9)), MultiDiscrete([2, 3])]),
    c=Box(-2, 2, (5, 7), np.int8),
    d=Box(-1, 1, (2, 2), np.float64),
)


def sample(space, count=3):
    batched = batch_space(space, count)
    batched.seed(0)
    return batched.sample()


class Spy(nn.Module):
    def __init__(self, space):
        super().__init__()
        self.space = space

    def fit(self, observations):
        self.fitted = observations

    def forward(self, observations):
        self.seen = observations
        return observations["d"].flatten(1)


class Dropping(nn.Sequential):
    def __init__(self, space):
        super().__init__(nn.Linear(space.shape[0], 6), nn.Dropout(), nn.BatchNorm1d(6))


@pytest.mark.parametrize(
    ("space", "name", "channels", "row_bytes"),
    [
        (Box(0, 255, (84, 84), np.uint8), "auto", [1], 84 * 84),
        (Box(0, 255, (4, 84, 84), np.uint8), "auto", [4], 4 * 84 * 84),
        (Box(0, 255, (40, 50, 12), np.uint8), "auto", [12], 40 * 50 * 12),
        (Box(0, 255, (2, 10, 10, 3), np.uint8), "auto", [6], 600),
        (Box(0, 1, (10, 10, 7), bool), "auto", [7], 700),
        (Box(0, 1, (10, 10, 10), bool), "auto", [10], 1000),
        (Box(0, 1, (8, 8, 111), bool), "auto", [111], 64 * 111),
        (MultiBinary((6, 7, 2)), "auto", [2], 84),
        (Box(0, 1, (3, 3, 2), np.int8), "auto", [], 4 * 18),
        (Box(-1, 1, (15, 7)), "auto", [], 4 * 105),
        (GODOT, "auto", [3], 4 * 5 + 3 * 37 * 37),
        (MINIGRID, "auto", [3], 4 * 4 + 147),
        (MIXED, "auto", [1, 2, 1], 4 * 9 + 25 + 4 * 162 + 35),
        (GODOT, "mlp", [], 4 * (5 + 3 * 37 * 37)),
        (GODOT, "v1", [], 4 * (5 + 3 * 37 * 37)),
        (Box(0, 1, (10, 10, 4), bool), "v1", [], 4 * 400),
        (Box(0, 255, (8, 8), np.uint8), "v1", [1], 64),
    ],
)
def test_each_space_gets_its_convolutions_and_a_compact_row(space, name, channels, row_bytes):
    encoder = make_encoder(space, name)
    first_layers = [part.layers[0] for part in encoder.modules() if isinstance(part, encoders.ConvEncoder)]
    assert [layer.in_channels for layer in first_layers] == channels
    for count in 1, 3:
        states = encoder.features(sample(space, count))
        assert (states.shape[1:], states.dtype) == (encoder.features.shape, encoder.features.dtype)
        assert states[0].nbytes == row_bytes
        before = states.copy()
        encoder.fit(states)
        assert encoder(torch.from_numpy(states)).shape == (count, encoder.size)
        assert (states == before).all()


def test_a_grids_codes_are_standardised_by_channel_and_not_taken_for_brightness():
    encoder = make_encoder(MINIGRID["image"])
    states = np.zeros((2, 7, 7, 3), np.uint8)
    states[0] = [2, 6, 0]
    encoder.fit(states)
    assert (encoder.standardiser.mean.tolist(), encoder.standardiser.scale.tolist()) == ([1, 3, 0], [1, 3, 1])


def test_packing_keeps_every_value_and_hides_no_nan():
    features, batch = Features(GODOT), sample(GODOT)
    assert (features.numbers(features(batch)) == np.hstack([batch["obs"], batch["camera"].reshape(3, -1)])).all()
    batch["obs"][1, 2] = np.nan
    with pytest.raises(NonFiniteError, match="non-finite observation"):
        features(batch)


def test_the_replay_keeps_each_frame_of_a_stacked_dict_once():
    space = Dict({**GODOT.spaces, "gear": Discrete(3)})
    features, frames = Features(batch_space(space, 4)), sample(space, 24)
    stacks = {key: np.stack([rows[time : time + 4] for time in range(21)]) for key, rows in frames.items()}
    states, replay = features(stacks), Replay(32, np.random.default_rng(0))
    expected = [np.eye(3)[stacks["gear"]], stacks["obs"], stacks["camera"]]
    expected = {key: rows.reshape(21, -1) for key, rows in zip(["gear", "obs", "camera"], expected, strict=True)}
    expected = np.hstack([expected[part.keys[0]] for part in [*features.flat, *features.spatial]])
    assert (features.numbers(states) == expected).all()
    assert (np.hstack([block.flatten(1) for block in unpack(features, torch.tensor(states))]) == expected).all()
    replay.add(transitions_of(Episode(stacks, np.zeros(20), np.zeros(20), True), states, np.zeros(20)))
    assert replay._store._pool.held == 24


def test_a_users_module_gets_the_observation_as_floats_in_its_own_nest():
    encoder, batch = make_encoder(MIXED, f"{__name__}:Spy"), sample(MIXED)
    assert encoder.module.space == Dict({**MIXED.spaces, "b": Tuple([MIXED["b"][1], Box(0, 1, (5,))])})
    states = encoder.features(batch)
    encoder.fit(states)
    assert encoder(torch.from_numpy(states)).shape == (3, encoder.size) == (3, 4)
    hot = np.hstack([np.eye(2)[batch["b"][2][:, 0]], np.eye(3)[batch["b"][2][:, 1]]])
    expected = {key: torch.tensor(batch[key]).float() for key in "acd"}
    expected["b"] = (torch.tensor(batch["b"][1]), torch.tensor(hot).float())
    for seen in encoder.module.seen, encoder.module.fitted:
        torch.testing.assert_close(seen, expected, rtol=0, atol=0)


def test_an_encoder_is_registered_by_call_or_by_entry_point(tmp_path, monkeypatch):
    monkeypatch.setattr(encoders, "_registered", {})
    register_encoder("called", Dropping)
    (info := tmp_path / "plug-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: plug\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[stepwire.encoders]\ninstalled = {__name__}:Dropping\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert [make_encoder(Box(0, 1, (3,)), name).size for name in ("called", "installed")] == [6, 6]
    assert make_encoder(Box(0, 1, (3,)), "called", bottleneck=4).size == 4
    for name in "called", "auto":
        with pytest.raises(InputError, match=name):
            register_encoder(name, Spy)
    register_encoder("called", type("Dropping", (Spy,), {"__module__": __name__}))  # A notebook's cell, run again.


def test_local_actors_get_an_encoder_that_was_registered_by_a_call(server, tmp_path, monkeypatch):
    monkeypatch.setattr(encoders, "_registered", {})
    register_encoder("called", Dropping)
    register_encoder("scripted", type("Net", (Dropping,), {"__module__": "__main__"}))
    brief = {"env": "CartPole-v1", "server": server, "run_dir": tmp_path, "steps": 64, "eval_episodes": 0, "actors": 1}
    with pytest.raises(InputError, match=r"cannot import __main__:Net\. Move it into a module"):
        agent_client.train(DqnSettings(**brief, encoder="scripted"))
    assert agent_client.train(DqnSettings(**brief, encoder="called")).steps >= 64


def test_a_run_whose_encoder_has_changed_is_refused_with_the_remedy(brief, tmp_path, monkeypatch):
    monkeypatch.setattr(encoders, "_registered", {})
    register_encoder("own", Dropping)
    agent_client.train(DqnSettings(**brief | {"run_dir": tmp_path}, env="CartPole-v1", steps=16, encoder="own"))
    encoders._registered["own"] = lambda space: nn.Linear(4, 3)
    for load in (agent_client.load_policy, agent_client.resume):
        with pytest.raises(InputError, match=r"do not fit the network.*as they were"):
            load(tmp_path)


def misdeclared(space) -> "nn.Module":
    return "text"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("atuo", "no encoder 'atuo'.*auto"),
        ("no_such_module:Net", "cannot be imported: No module"),
        ("torch.nn:Nothing", "cannot be imported"),
        ("torch.nn:Linear", "must take the observation space.*TypeError"),
        ("builtins:repr", "must be a subclass of torch.nn.Module"),
        ("os.path:basename", "must be a subclass of torch.nn.Module"),
        (f"{__name__}:misdeclared", "made a str"),
        ("torch.nn:Identity", r"must give \(batch, features\).*\(2, 2, 2\)"),
    ],
)
def test_an_encoder_that_does_not_work_is_refused_with_the_cause(name, message):
    with pytest.raises(InputError, match=message):
        make_encoder(Box(0, 1, (2, 2)), name)


def test_a_users_encoder_is_trained_and_resumes_exactly(brief, tmp_path):
    settings = DqnSettings(**brief, env="CartPole-v1", steps=320, learning_starts=32, encoder=f"{__name__}:Dropping")
    assert_resumes_exactly(settings, tmp_path)
    assert saved(tmp_path / "whole")["policy"]["weights"]["encoder.module.2.bias"].any()
    assert settings.own_modules() == [__name__]


def test_a_run_says_which_network_it_built(brief, caplog):
    caplog.set_level(logging.INFO, "agent_client")
    settings = {**brief, "server": None, "env": "minigrid:MiniGrid-Empty-5x5-v0", "num_envs": 2, "learning_starts": 8}
    assert agent_client.train(DqnSettings(**settings, steps=32)).updates
    parameters = 16 * 28 + 405 * 8 + 9 * 8
    assert (
        "Network: 4 numbers, standardised + a grid of 7×7×3 through convolutions (16 filters); MLP 404-8-8; "
        f"{parameters:,} parameters."
    ) in caplog.messages


def test_a_run_of_the_first_release_keeps_its_network_and_ignores_masks():
    description = describe(DqnSettings())
    del description["settings"]["encoder"], description["settings"]["action_masks"]
    assert from_description(description) == DqnSettings(encoder="v1", action_masks=False)


@pytest.mark.parametrize(
    ("space", "same"),
    [
        (Dict(a=Discrete(3), b=Box(0, 1, (4,))), True),
        (Box(0, 255, (4, 84, 84), np.uint8), True),
        (Box(0, 255, (64, 64, 3), np.uint8), True),
        (Box(0, 255, (84, 84, 8), np.uint8), False),  # The first release took the last two axes for the image.
        (Box(0, 255, (12, 12, 3), np.uint8), False),
        (Box(0, 1, (10, 10, 4), bool), False),
        (Dict(a=Box(0, 255, (40, 40, 3), np.uint8)), False),
    ],
)
def test_it_knows_where_auto_makes_the_first_releases_encoder(space, same):
    new, old = (make_encoder(space, name) for name in ("auto", "v1"))
    assert is_as_in_v1(space, "auto") == same == ((new.summary, repr(new)) == (old.summary, repr(old)))
    if same:  # That release's actors load today's weights into their own layers.
        old.load_state_dict(new.state_dict())
        states = torch.from_numpy(new.features(batch_space(space, 3).sample()))
        assert torch.equal(new(states), old(states))
