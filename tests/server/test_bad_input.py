import socket

import gymnasium
import numpy as np
import pytest

import agent_client
from agent_client import Connection, InputError, ServerUnavailable, SnapshotError
from env_service.common.local_server import LocalServer
from env_service.host.recovery.marker import VERSION_1
from env_service.wire.actions import check_action
from env_service.wire.values import encode_value
from tests.conftest import TEST_ENV_MODULES
from tests.support.exact_equality import assert_same


@pytest.fixture(scope="module")
def strict():
    allowed = ["--allow", "CartPole-*", "HalfCheetah-v5", "--allow", "test/*", "ALE/Pong-v5", "FrozenLake-v1"]
    with LocalServer("--import", *TEST_ENV_MODULES, *allowed, "--allow-attr", "stride") as running:
        yield running.address


def test_unknown_and_disallowed_ids(strict):
    with pytest.raises(InputError, match="Did you mean CartPole-v1"):
        agent_client.make("cartpole-v1", server=strict)
    with pytest.raises(InputError, match="does not offer 'Pendulum-v1'") as refusal:
        agent_client.make("Pendulum-v1", server=strict)
    assert "Did you mean" not in str(refusal.value)
    with agent_client.make("CartPole", server=strict) as env:
        assert env.spec.id == "CartPole-v1"


def test_a_missing_family_of_games_is_named_with_its_package(start_server, tmp_path, monkeypatch):
    (tmp_path / "ale_py.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    server = start_server()
    with pytest.raises(InputError, match="pip install ale-py"):
        agent_client.make("ALE/Pong-v5", server=server.address)
    with pytest.raises(InputError, match="env-service list"):
        agent_client.make_parallel("mpe/absent-v0", server=server.address)


def test_a_client_cannot_make_the_server_import_a_module(start_server, tmp_path, monkeypatch):
    (tmp_path / "canary.py").write_text(f"open({str(tmp_path / 'sang')!r}, 'w').close()")
    monkeypatch.chdir(tmp_path)
    server = start_server()
    with pytest.raises(InputError, match="cannot import"):
        agent_client.make("canary:CartPole-v1", server=server.address)
    with pytest.raises(InputError, match="not allowed"):
        agent_client.make("CartPole-v1", server=server.address, wrappers=["canary:Wrapper"])
    assert not (tmp_path / "sang").exists()


@pytest.mark.parametrize(
    ("env_id", "arguments"),
    [
        ("HalfCheetah-v5", {"xml_file": "half_cheetah.xml"}),
        ("HalfCheetah-v5", {"xml_file": 3}),
        ("test/Walk-v0", {"level": "/some/where"}),
        ("test/Walk-v0", {"level": {"maps": ["first.map"]}}),
        ("test/Walk-v0", {"level": np.array([b"package:Class"])}),
        ("test/Walk-v0", {"level": {"save_dir": "plain"}}),
    ],
)
def test_a_client_cannot_name_a_file(strict, env_id, arguments):
    with pytest.raises(InputError, match=f"--allow-arg {next(iter(arguments))}"):
        agent_client.make(env_id, server=strict, **arguments)


def test_plain_words_pass_and_the_operator_can_allow_more(strict, start_server):
    with agent_client.make("FrozenLake-v1", server=strict, desc=["SF", "HG"], render_mode="ansi") as env:
        assert env.reset(options={"prompt": "Go on. Cross it!", "rate": "0.5"})[0] == 0
        with pytest.raises(InputError, match="option 'level'"):
            env.reset(options={"level": "../up"})
    with pytest.raises(InputError, match="another ROM"):
        agent_client.make("ALE/Pong-v5", server=strict, game="breakout")
    with agent_client.make("test/Walk-v0", server=start_server("--allow-arg", "level").address, level="a/b") as env:
        assert env.spec.kwargs == {"level": "a/b"}


def test_only_allowed_attributes_can_be_reached_even_through_a_forged_snapshot(strict):
    with agent_client.make("test/Walk-v0", server=strict) as env:
        env.set_attr("stride", 2.0)
        for name in ("fault", "__class__", "step"):
            with pytest.raises(InputError, match=name):
                env.set_attr(name, 1)
        assert not env.has_wrapper_attr("fault")
        env.reset(seed=0)
        forged = env.snapshot()
        mark = {"generator": None, "seed": 0, "changes": [("fault", False, "exit")]}
        forged._message.parts[0].history.origins[0].state = VERSION_1 + encode_value(mark).SerializeToString()
        with pytest.raises(SnapshotError, match="'fault' is not allowed"):
            env.restore(forged)


@pytest.mark.parametrize("shards", [1, 2])
def test_a_bad_action_or_an_early_step_changes_nothing(strict, shards):
    local = gymnasium.make_vec("CartPole-v1", 2, "sync")
    with agent_client.make_vec("CartPole-v1", 2, server=[strict] * shards) as envs:
        with pytest.raises(gymnasium.error.ResetNeeded, match=r"reset\(\) before step"):
            envs.step(np.array([0, 1]))
        envs.reset(seed=0), local.reset(seed=0)
        with pytest.raises(InputError, match=r"environment 1, .*7.* outside the action space Discrete\(2\)"):
            envs.step(np.array([0, 7]))
        for wrong in (np.array([0]), 1, None):
            with pytest.raises(InputError):
                envs.step(wrong)
        assert_same(envs.step(np.array([1, 0])), local.step(np.array([1, 0])))


def test_bad_arguments_are_bad_input(strict):
    with pytest.raises(InputError, match="gravty") as refusal:
        agent_client.make("CartPole-v1", server=strict, gravty=3)
    assert isinstance(refusal.value, TypeError)
    with pytest.raises(InputError, match="up to 256"):
        agent_client.make("CartPole-v1", server=strict, wrappers=[("FrameStackObservation", {"stack_size": 10**9})])
    with pytest.raises(InputError, match="above 0"):
        agent_client.make_vec("CartPole-v1", 0, server=strict)
    for address in ("localhost", "http://localhost:1", [], 50051):
        with pytest.raises(InputError):
            agent_client.make("CartPole-v1", server=address)


def test_rounding_at_a_bound_is_not_a_bad_action():
    space = gymnasium.spaces.Box(1, 100)
    check_action(space, np.nextafter(np.float32([100]), np.inf))
    with pytest.raises(InputError):
        check_action(space, np.float32([100.01]))


def test_an_unreachable_server_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(ServerUnavailable, match=f"nothing listens at {address}.*env-service serve"):
            agent_client.make("CartPole-v1", server=address, connection=Connection(connect_timeout=0.2))
