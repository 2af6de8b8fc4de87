"""Real actors and learners, in threads."""

import os
import socket
from functools import partial

import gymnasium
import numpy as np
import pytest

from agent_client import DqnSettings
from agent_client.agents.registry import ALGORITHMS
from agent_client.demos import record
from agent_client.errors import InputError, ProtocolError
from agent_client.telemetry.run_log import read_history
from agent_client.training.api import resume, train
from agent_client.training.distributed import exchange, setup
from agent_client.training.distributed.actor import _refuse_imports, play_for
from agent_client.training.distributed.link import LearnerLink
from agent_client.training.distributed.messages import read_state
from agent_client.training.distributed.settings import ActorSettings
from agent_client.training.scoring import score_run
from env_service.wire.values import encode_value
from tests.support.runs import cli, differences, saved


@pytest.fixture
def run_with_actor(start_learner, server):
    def run(**settings):
        learner = start_learner(**{"steps": 240, "synchronous": True, "weights_every": 30, **settings})
        play_for(ActorSettings(learner=learner.address, server=server))
        learner.result.result(60)
        return learner.settings.run_dir

    return run


def test_a_learner_learns_from_its_actor(run_with_actor):
    run = run_with_actor(env="test/Corridor-v0", steps=900, num_envs=10, train_freq=3, lr=1e-2, epsilon_steps=500)
    returns = [line["return"] for line in read_history(run).of_kind("episode")]
    assert np.mean(returns[:20]) < -10  # the first to end are the lucky ones
    assert np.mean(returns[-10:]) > -6.5, "the actor plays with what was learned"
    assert score_run(run, 1, 0)["mean_return"] == -5


def test_a_synchronous_run_of_one_actor_can_be_repeated(run_with_actor, tmp_path):
    one, again, other = (
        saved(run_with_actor(run_dir=tmp_path / name, seed=seed, steps=120), "policy")
        for name, seed in (("one", 1), ("again", 1), ("other", 2))
    )
    assert differences(one, again) == []
    assert differences(one, other)


def test_an_actor_is_sent_the_advice_and_returns_its_potentials(run_with_actor, cartpole_demos):
    run = run_with_actor(demos=(cartpole_demos,), demo_use="advice", epsilon_start=0.8, steps=400)
    potentials = saved(run, "learner")["learner"]["replay"]["store"]["columns"]["context.potentials"]
    assert potentials.shape[1] == 2
    assert potentials.max() > 0
    assert any(line["switches"] for line in read_history(run).of_kind("episode"))


def test_an_actor_explores_as_without_demonstrations_if_they_fail_their_trial(run_with_actor, tmp_path):
    record(gymnasium.make("CartPole-v1"), lambda observation: 0, episodes=2, out=tmp_path / "demos")
    run = run_with_actor(demos=tmp_path / "demos")
    assert read_history(run).of_kind("statistics")[-1]["exploration"] > 0.9


def test_images_arrive_bit_for_bit(run_with_actor):
    run = run_with_actor(env="test/Corridor-v0", env_args=("pixels=true",), steps=30, learning_starts=30)
    pictures = saved(run, "learner")["learner"]["replay"]["store"]["columns"]["observation"]
    assert pictures.dtype == np.uint8
    assert set(pictures.reshape(len(pictures), -1).sum(axis=1).tolist()) == {255 * 12 * 3}


@pytest.mark.parametrize(
    ("settings", "first_fetches"),
    [({"weights_every": 12}, [0, 12, 24]), ({"weights_every": 0}, [0, 30, 60]), ({"schedule": "episode"}, [0, 10, 20])],
)
def test_when_an_actor_fetches(run_with_actor, monkeypatch, settings, first_fetches):
    fetches, fetch = [], LearnerLink.fetch_weights
    monkeypatch.setattr(LearnerLink, "fetch_weights", lambda *given: fetches.append(got := fetch(*given)) or got)
    run_with_actor(env="test/Counter-v0", steps=70, **settings)  # Its episodes have 10 steps.
    assert [fetched.standing.steps for fetched in fetches[:3]] == first_fetches


def test_a_run_can_gain_and_lose_its_actors(small, run_with_actor):
    train(small(steps=60, synchronous=True, weights_every=30))
    run = run_with_actor(steps=120)
    assert resume(run, 180).steps == 180
    columns = saved(run, "learner")["learner"]["replay"]["store"]["columns"]
    assert columns["reward"].sum() == 180


def test_an_environment_that_gives_nan_stops_its_actor_and_spares_the_run(start_learner, server):
    learner = start_learner(env="test/Counter-v0", env_args=("spoil_after=10",), synchronous=True, weights_every=30)
    with pytest.raises(ProtocolError, match="rewards are not all finite"):
        play_for(ActorSettings(learner=learner.address, server=server))
    assert learner.stop().steps == 30


@pytest.mark.parametrize("what", ["policy", "weights"])
def test_an_actor_refuses_what_it_cannot_use(start_learner, server, monkeypatch, what):
    writer = {"policy": setup, "weights": exchange}[what]
    monkeypatch.setattr(writer, "write_state", lambda state, name: encode_value({"odd": 1}))
    with pytest.raises(ProtocolError, match="cannot use the learner's"):
        play_for(ActorSettings(learner=start_learner().address, server=server))


def test_an_actor_imports_no_wrapper_at_the_learners_word(start_learner, start_server):
    name = "tests.envs.research_style:Doubled"
    learner = start_learner(server=start_server("--allow-wrapper", name).address, wrappers=(name,))
    with pytest.raises(InputError, match="does not import at a learner's word"):
        play_for(ActorSettings(learner=learner.address))


def test_an_actor_imports_no_encoder_at_the_learners_word_even_with_a_server(server):
    run, own = DqnSettings(encoder="never_imported:Name"), ActorSettings(learner="localhost:1", server=server)
    with pytest.raises(InputError, match="Give this actor --import never_imported"):
        _refuse_imports(run, own)


def test_paths_that_are_not_utf8_do_not_stop_actors(run_with_actor, tmp_path):
    demos = tmp_path / os.fsdecode(b"caf\xe9.npz")
    np.savez(demos, obs=np.zeros((3, 4), "f"), acts=np.ones(2, int), indices=np.zeros(0, int), terminal=[True])
    run = run_with_actor(demos=demos, run_dir=demos.with_suffix(""), steps=30)
    assert saved(run, "progress")["progress"]["steps"] == 30


@pytest.fixture
def settings_of(server, tmp_path):
    common = {"server": server, "run_dir": tmp_path / "run", "num_envs": 2, "batch_size": 8, "eval_episodes": 0}
    return lambda name: partial(ALGORITHMS[name].settings, **common)


@pytest.mark.parametrize("name", ["ddpg", "naf", "sac"])
def test_continuous_learners_take_actors(run_with_actor, settings_of, name):
    run = run_with_actor(make=settings_of(name), env="Pendulum-v1", steps=90, learning_starts=50)
    assert saved(run, "progress")["progress"]["updates"] > 0


def test_a_team_takes_actors_and_they_hear_of_changes_made_without_an_update(run_with_actor, settings_of, monkeypatch):
    fetches, fetch = [], LearnerLink.fetch_weights
    monkeypatch.setattr(LearnerLink, "fetch_weights", lambda *given: fetches.append(got := fetch(*given)) or got)
    run = run_with_actor(
        make=settings_of("maddpg"), env="stepwire/KeepAway-v0", steps=150, warmup_episodes=2, train_freq=1000
    )
    sent = [read_state(fetched.weights, "weights") for fetched in fetches if fetched.HasField("weights")]
    assert [weights["warming"] for weights in sent] == [True, False]
    assert any(key.startswith("seat_return/") for key in read_history(run).of_kind("statistics")[-1])


def test_settings_can_rule_actors_out(settings_of):
    with pytest.raises(InputError, match="maddpg cannot have actors"):
        train(settings_of("maddpg")(env="stepwire/KeepAway-v0", trajectory_episodes=99, actors=1))


@pytest.fixture
def unanswered_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def test_an_actor_gives_up_on_a_learner_that_never_comes(unanswered_port, capsys):
    assert cli("actor", "--learner", f"127.0.0.1:{unanswered_port}", "--learner-timeout", 0.3) == 1
    assert "nothing listens at" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--listen.port {port}", "Choose another --listen.port"),
        ("--listen.host 0.0.0.0 --listen.port {port}", "Give --listen.token-file or --listen.client-ca"),
        ("--listen.tls-cert only.pem", "--listen.tls-key"),
        ("--listen.idle-timeout 0", "--listen.idle-timeout must be"),
        ("--actors -1", "--actors must be from 0 to 128"),
    ],
)
def test_a_learner_with_bad_flags_leaves_no_folder(server, tmp_path, unanswered_port, capsys, flags, cause):
    common = ["--env", "CartPole-v1", "--server", server, "--run-dir", tmp_path / "run"]
    assert cli("learner", "dqn", *common, *flags.format(port=unanswered_port).split()) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_an_actor_needs_an_address(capsys):
    assert cli("actor", "--learner", "nowhere") == 2
    assert "Write host:port" in capsys.readouterr().err
