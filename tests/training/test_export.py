"""`agent-client export`: the written file, run by onnxruntime, acts as the loaded policy does."""

from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Text
from gymnasium.vector.utils import batch_space
from torch import from_numpy, nn, testing

import agent_client
from agent_client import DdpgSettings, DqnSettings, InputError, MaddpgSettings, StepwireError
from agent_client.agents.dqn.policy import DqnPolicy
from agent_client.agents.encoders import make_encoder
from agent_client.training.export import export_policy
from tests.envs.masked import Strict, StrictPair
from tests.support.runs import assert_resumes_exactly, cli, saved

V1 = Path(__file__).parent.parent / "stored/v1"


@pytest.fixture
def brief(server, tmp_path):
    sizes = {"hidden": (8,), "eval_episodes": 0, "steps": 48, "num_envs": 2, "batch_size": 4}
    return {"server": server, "run_dir": tmp_path / "run", **sizes}


def run_model(path, **inputs):
    return onnxruntime.InferenceSession(path).run(None, inputs)


class Branching(nn.Module):
    def __init__(self, space):
        super().__init__()

    def forward(self, observations):
        return observations if observations.sum() > 0 else -observations


def test_packing_tensors_equals_packing_arrays():
    space = Dict(
        a=Discrete(3, start=-1),
        b=Box(0, 1, (5, 5, 2), bool),
        c=MultiDiscrete([[2, 3]], start=[[4, 0]]),
        d=Box(-1, 1, ()),
        e=Text(3),
    )
    encoder, batch = make_encoder(space), batch_space(space, 9).sample()
    tensors = {key: from_numpy(batch[key]) for key in "abcd"}
    testing.assert_close(encoder(encoder.pack(tensors)), encoder(from_numpy(encoder.features(batch))))


def test_the_command_writes_a_model_of_a_dict_with_an_image_and_masks_in_the_info(brief, capsys):
    agent_client.train(DqnSettings(**brief, env="test/Strict-v0", env_args={"picture": True}, learning_starts=8))
    assert cli("export", brief["run_dir"]) == 0
    assert capsys.readouterr().out.splitlines()[-4:] == [
        "  in   observation.picture: uint8 [batch, 3, 27, 27]",
        "  in   observation.value: float [batch, 2]",
        "  in   action_mask: bool [batch, 5]",
        "  out  action: int64 [batch]",
    ]
    observations, infos = gymnasium.vector.SyncVectorEnv([lambda: Strict(picture=True)] * 7).reset(seed=0)
    inputs = {f"observation.{key}": value for key, value in observations.items()}
    (actions,) = run_model(brief["run_dir"] / "policy.onnx", **inputs, action_mask=infos["action_mask"] == 1)
    assert actions.tolist() == agent_client.load_policy(brief["run_dir"])(observations, infos).tolist()
    assert infos["action_mask"][np.arange(7), actions].all()


@pytest.mark.parametrize(("dtype", "slack"), [("float32", 1e-5), ("float16", 1e-2)])
def test_box_actions_come_out_in_their_own_shape_and_bounds(brief, tmp_path, dtype, slack):
    agent_client.train(DdpgSettings(**brief, env="test/Dial-v0", env_args={"dtype": dtype}, learning_starts=8))
    export_policy(brief["run_dir"], tmp_path / "new/dial.onnx")
    states = np.float32([[-0.6], [0.6], [0]])
    (actions,) = run_model(tmp_path / "new/dial.onnx", observation=states)
    assert actions.shape == (3, 2, 1)
    assert actions == pytest.approx(agent_client.load_policy(brief["run_dir"])(states), abs=slack)


def test_a_team_learns_from_images_and_is_exported_without_its_random_seat(brief, tmp_path):
    game = {"env": "test/StrictPair-v0", "env_args": {"where": "observation", "picture": True}}
    settings = MaddpgSettings(**brief, **game, players=("right=random",), warmup_episodes=2, train_freq=8)
    assert_resumes_exactly(settings, tmp_path)
    run, convolution = tmp_path / "whole", "0.encoder.branches.1.layers.0.weight"
    assert saved(run)["policy"]["actors"][convolution].shape == (16, 3, 3, 3)
    assert export_policy(run, tmp_path / "left.onnx").outputs == ["action.left: int64 [batch]"]
    observations, _ = StrictPair("observation", True).reset(seed=0)
    inputs = {f"observation.left.{key}": value[None] for key, value in observations["left"].items()}
    inputs["observation.right.action_mask"] = observations["right"]["action_mask"][None]
    assert run_model(tmp_path / "left.onnx", **inputs)[0] == [agent_client.load_policy(run)(observations)["left"]]


def test_a_model_that_disagrees_with_its_policy_is_not_written(tmp_path, monkeypatch):
    right = DqnPolicy.greedy_actions
    monkeypatch.setattr(DqnPolicy, "greedy_actions", lambda *arguments: 1 - right(*arguments))
    with pytest.raises(StepwireError, match="disagrees with the policy at 256 of 256"):
        export_policy(V1 / "runs/dqn", tmp_path / "policy.onnx")
    assert not any(tmp_path.iterdir())


def test_what_cannot_be_exported_is_refused_with_the_reason(brief, tmp_path, capsys):
    pole = {**brief, "env": "CartPole-v1", "steps": 4}
    advised = {"demos": (str(V1 / "recording"),), "demo_use": "advice", "run_dir": tmp_path / "advised"}
    agent_client.train(DqnSettings(**{**pole, **advised}))
    agent_client.train(DqnSettings(**pole, encoder=f"{__name__}:Branching"))
    for run, reason in {
        tmp_path / "advised": "adds advice",
        brief["run_dir"]: "cannot trace it",
        V1 / "runs/lemol": "memory of the opponent",
        V1 / "runs/hmat": "hmat cannot be exported",
    }.items():
        with pytest.raises(InputError, match=reason):
            export_policy(run, tmp_path / "policy.onnx")
    assert not (tmp_path / "policy.onnx").exists()
    assert cli("export", brief["run_dir"], "--out", brief["run_dir"] / "settings.json") != 0
    assert "must end in .onnx" in capsys.readouterr().err
