import json
import math
from pathlib import Path

import pytest

from agent_client.agents.dqn.settings import DqnSettings
from agent_client.agents.registry import ALGORITHMS
from agent_client.cli.training import parse_settings
from agent_client.errors import InputError
from agent_client.remote.connection import Connection
from agent_client.shaping import AdviceSettings
from agent_client.training.config import describe, from_description, read_config

TEXT = """# café
env = "FrozenLake-v1"
steps = 1e4
batch-size = 32
lr = 1
demos = "one.npz"
connect_timeout = 3
wrappers = ["TimeLimit(max_episode_steps=5)"]

[env_args]
is_slippery = false
map_name = "8x8"
label = "12"

[advice]
weight = [0.2, 1]
"""
EXPECTED = DqnSettings(
    env="FrozenLake-v1",
    steps=10_000,
    batch_size=32,
    lr=1.0,
    demos=("one.npz",),
    connection=Connection(connect_timeout=3),
    wrappers=("TimeLimit(max_episode_steps=5)",),
    env_args=("is_slippery=False", "label='12'", "map_name='8x8'"),
    advice=AdviceSettings(weight=(0.2, 1.0)),
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    (tmp_path / "s.toml").write_text(TEXT, encoding, newline=newline)
    assert read_config(tmp_path / "s.toml", DqnSettings) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("bach_size = 3", "no setting bach_size. Did you mean batch_size"),
        ("[advice]\nscael = 3", "no setting advice.scael. Did you mean scale"),
        ("steps = 1.5", "steps must be a whole number, not 1.5"),
        ("steps = true", "steps must be a whole number"),
        ("prioritised = 'no'", "prioritised must be true or false"),
        ("gamma = nan", "--gamma must be from 0 to 1"),
        ("hidden = [8, 0]", "--hidden must be at least 1"),
        ("schedule = 'never'", "one of step, episode"),
        ("advice = 3", "advice must be a table"),
        ("n_step = 1\nn-step = 2", "given twice"),
        ("\nsteps = = 3", r"not valid TOML.*line 2"),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, text, message):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(InputError, match=rf"s\.toml.*{message}"):
        read_config(tmp_path / "s.toml", DqnSettings)


def test_flags_override_the_file(tmp_path):
    (tmp_path / "s.toml").write_text(TEXT)
    flags = ["--steps", "7", "--config", str(tmp_path / "s.toml"), "--advice.follow", "2", "--recovery-timeout", "9"]
    settings, _ = parse_settings("train", ["dqn", *flags])
    assert (settings.steps, settings.batch_size) == (7, 32)
    assert settings.advice == AdviceSettings(weight=(0.2, 1.0), follow=2)
    assert settings.connection == Connection(connect_timeout=3, recovery_timeout=9)
    assert settings.env_kwargs() == {"is_slippery": False, "map_name": "8x8", "label": "12"}


def test_environment_arguments_and_wrappers_are_read_as_literals():
    settings = DqnSettings(
        env="E",
        env_args=("a=false", "b=8x8", "c=[1, 2.5]", "d=x=y"),
        wrappers=("One", "Two(shape=(8, 8), grey=true)"),
        server="a:1, b:2",
    )
    arguments = settings.make_arguments()
    assert [arguments[name] for name in "abcd"] == [False, "8x8", [1, 2.5], "x=y"]
    assert arguments["wrappers"] == [("One", {}), ("Two", {"shape": (8, 8), "grey": True})]
    assert arguments["server"] == ["a:1", "b:2"]


@pytest.mark.parametrize("wrapper", ["Two(3)", "Two(a=print())", "a.b", "Two(", "Two(**{})"])
def test_a_wrapper_is_never_code(wrapper):
    with pytest.raises(InputError, match="is not a wrapper"):
        DqnSettings(env="E", wrappers=(wrapper,)).make_arguments()


@pytest.mark.parametrize("name", ALGORITHMS)
def test_every_algorithms_settings_survive_a_run_folder_but_credentials_stay_out(name):
    kind = ALGORITHMS[name].settings
    text = json.dumps(describe(kind(env="E", run_dir=Path("r"), connection=Connection(token_file=Path("secret")))))
    assert "secret" not in text
    assert from_description(json.loads(text)) == kind(env="E", run_dir=Path("r"))


def test_a_tilde_in_a_file_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (file := tmp_path / "s.toml").write_text('run_dir = "~/run"')
    assert read_config(file, DqnSettings).run_dir == tmp_path / "run"


def test_environment_arguments_keep_their_types_and_their_order_does_not_matter(tmp_path):
    def read(*lines):
        (file := tmp_path / "s.toml").write_text("\n".join(["[env_args]", *lines]))
        return read_config(file, DqnSettings)

    lines = "limit = inf", "more = {low = [-inf, 0.5], on = true, word = 'inf'}"
    assert read(*lines) == read(*reversed(lines))
    more = {"low": [-math.inf, 0.5], "on": True, "word": "inf"}
    assert read(*lines).env_kwargs() == {"limit": math.inf, "more": more}
    with pytest.raises(InputError, match=r"env_args\.day cannot be 2020-01-02"):
        read("day = 2020-01-02")
