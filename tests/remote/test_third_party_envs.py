"""What a local program takes for granted: other people's environments, tensors, array rewards and wrappers."""

import gymnasium
import minigrid
import mo_gymnasium
import numpy as np
import pytest
import shimmy
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from mo_gymnasium.wrappers import LinearReward
from mo_gymnasium.wrappers.vector import MOSyncVectorEnv

import agent_client
from env_service.common.local_server import LocalServer
from env_service.host.permissions import ClientPermissions
from env_service.host.wrappers import Wrappers, wrapped
from env_service.wire.v1 import environment_pb2 as pb
from tests.envs.research_style import Doubled
from tests.support.exact_equality import assert_same
from tests.support.twins import Twins

gymnasium.register_envs(shimmy)

TREASURE = "deep-sea-treasure-v0"
PUSH = np.array([5.0], np.float32)  # Pendulum's torque ends at 2


@pytest.fixture(scope="module")
def families():
    allowed = "minigrid.wrappers:ImgObsWrapper", "mo_gymnasium.wrappers:LinearReward", "RecordVideo"
    imports = "minigrid", "shimmy", "mo_gymnasium"
    with LocalServer("--import", *imports, "--strict-actions", "--allow-wrapper", *allowed) as running:
        yield running.address


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_of_missions(families, mode):
    with Twins.vector([families] * 2, "BabyAI-GoToObj-v0", 3, mode, max_steps=4) as twins:
        assert isinstance(twins.remote.single_observation_space["mission"], spaces.Text)
        twins.both("reset", seed=1)
        for _ in range(6):
            observations, _, *ends, _ = twins.both("step", np.array([0, 1, 2]))
            assert observations in twins.remote.observation_space
            if mode == AutoresetMode.DISABLED and np.any(ends):
                twins.both("reset", options={"reset_mask": np.logical_or(*ends)})


def test_dm_control(families):
    with Twins.single(families, "dm_control/cartpole-balance-v0") as twins:
        assert_same(twins.remote.reset(seed=3)[0], twins.local.reset(seed=3)[0])
        (*ours, our_info), (*theirs, their_info) = (env.step(PUSH / 10) for env in (twins.remote, twins.local))
        assert_same(ours, theirs)
        assert our_info == their_info


@pytest.mark.filterwarnings("ignore:.*reward returned by")
def test_objectives_arrive_as_in_mo_gymnasium(families):
    with Twins.single(families, TREASURE) as twins:
        assert twins.remote.reward_space == twins.local.unwrapped.reward_space
        assert twins.play(20)
    remote = agent_client.make_vec(TREASURE, 2, server=[families] * 2)
    with Twins(remote, MOSyncVectorEnv([lambda: mo_gymnasium.make(TREASURE)] * 2)) as twins:
        assert twins.play(20)
    weight = {"weight": np.array([1.0, 0.5])}
    remote = agent_client.make_vec(TREASURE, 2, server=families, wrappers=[("LinearReward", weight)])
    local = gymnasium.vector.SyncVectorEnv([lambda: LinearReward(mo_gymnasium.make(TREASURE), **weight)] * 2)
    with Twins(remote, local) as twins:
        assert twins.play(5)


@pytest.mark.filterwarnings("ignore:.*placeholder")
@pytest.mark.parametrize(("reward", "row"), [([2.0], 2.0), ([2.0, 3.0], [2.0, 3.0])])
def test_array_rewards_in_batches(server, reward, row):
    with agent_client.make_vec("test/Chatty-v0", 2, server=server, reward=reward) as envs:
        envs.reset()
        paid = [envs.step(np.array([1, 1]))[1] for _ in range(6)]
        assert_same(paid, [np.array([row, row])] * 5 + [np.zeros_like([row, row])])
    with agent_client.make_parallel_vec("test/ChattyPair-v0", 2, server=server, reward=reward) as worlds:
        worlds.reset()
        assert_same(worlds.step(dict.fromkeys(["left", "right"], np.array([1, 1])))[1]["left"], np.array([row, row]))


class OnlyDlpack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


def test_tensors_are_actions(server):
    torque = torch.tensor([[0.5], [-1.0]], requires_grad=True)
    with Twins.vector([server] * 2, "Pendulum-v1", 2) as twins:
        twins.both("reset", seed=0)
        for given in (torque, list(torque), torque.bfloat16(), OnlyDlpack(torque.detach().numpy())):
            assert_same(twins.remote.step(given), twins.local.step(torque.detach().numpy()))
    with Twins.single(server, "FrozenLake-v1") as twins:  # it looks its action up in a dict
        twins.both("reset", seed=0)
        assert_same(twins.remote.step(torch.tensor([0.0, 1.0]).argmax()), twins.local.step(1))


def test_an_action_outside_its_box_is_passed_on_unless_the_server_is_strict(server, families):
    with Twins.single(server, "Pendulum-v1") as one, Twins.vector([server] * 2, "Pendulum-v1", 2) as two:
        for twins, push in (one, PUSH), (two, np.stack([PUSH, -PUSH])):
            twins.both("reset", seed=0)
            for bad in (push * np.nan, push * np.inf, push[..., None]):
                with pytest.raises(agent_client.InputError, match="outside the action space"):
                    twins.remote.step(bad)
            twins.both("step", push)
    for strict in (families, [server, families]):
        with Twins.vector(strict, "Pendulum-v1", 2) as twins:
            twins.both("reset", seed=0)
            with pytest.raises(agent_client.InputError, match="outside the action space"):
                twins.remote.step(np.stack([PUSH, PUSH]))
            twins.both("step", np.stack([PUSH, PUSH]) / 10)


@pytest.mark.parametrize(
    "wrappers",
    [
        ["NormalizeObservation", "NormalizeReward", "ClipAction", ("ClipReward", {"min_reward": -1})],
        [("DelayObservation", {"delay": 2}), "TimeAwareObservation", ("MaxAndSkipObservation", {"skip": 2})],
        [("DiscretizeAction", {"bins": 5}), ("StickyAction", {"repeat_action_probability": 0.5})],
        [("DiscretizeObservation", {"bins": 4}), "FlattenObservation", ("RepeatAction", {"num_repeats": 2})],
    ],
)
def test_gymnasiums_wrappers(server, wrappers):
    with Twins.single(server, "Pendulum-v1", wrappers=wrappers, max_episode_steps=8) as twins:
        assert twins.play(20)


def test_a_dtype_is_named_by_text(server):
    with agent_client.make("Pendulum-v1", server=server, wrappers=[("DtypeObservation", {"dtype": "float64"})]) as env:
        assert env.reset()[0].dtype == env.observation_space.dtype == np.float64


def test_the_operator_allows_other_wrappers(server, families, tmp_path):
    env_id, name = "MiniGrid-Empty-5x5-v0", "minigrid.wrappers:ImgObsWrapper"
    remote = agent_client.make(env_id, server=families, wrappers=[name])
    with Twins(remote, minigrid.wrappers.ImgObsWrapper(gymnasium.make(env_id))) as twins:
        twins.play(3)
    for refused in (name, "RecordVideo"):
        with pytest.raises(agent_client.InputError, match="--allow-wrapper"):
            agent_client.make("Pendulum-v1", server=server, wrappers=[refused])
    with pytest.raises(agent_client.InputError, match="--allow-arg video_folder"):
        agent_client.make(env_id, server=families, wrappers=[("RecordVideo", {"video_folder": str(tmp_path)})])
    huge = [("DiscretizeObservation", {"bins": 1000}), "FlattenObservation"]
    with pytest.raises(agent_client.LimitError, match="1,000,000,000 numbers"):
        agent_client.make("Pendulum-v1", server=server, wrappers=huge)


@pytest.mark.parametrize(("name", "why"), [("Nothing", "AttributeError"), ("json:loads", "subclass of gymnasium")])
def test_a_wrong_name_stops_the_server_from_starting(name, why):
    with pytest.raises(agent_client.InputError, match=f"--allow-wrapper {name} .*{why}"):
        Wrappers(ClientPermissions(allow_wrapper=(name,)))


def test_the_owner_is_refused_nothing():
    owner = ClientPermissions(unrestricted=True)
    owner.check_attribute("_elapsed_steps", write=True)
    owner.check_make_arguments({"xml_file": "./ant.xml", "render_mode": "human", "game": "pong"}, "ale_py")
    wraps = Wrappers(owner).admit([pb.Wrapper(name="tests.envs.research_style:Doubled"), pb.Wrapper(name="Autoreset")])
    assert isinstance(wrapped(gymnasium.make("Pendulum-v1"), wraps).env, Doubled)
