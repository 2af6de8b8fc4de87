"""Real key events through pygame's queue, under SDL's dummy video driver."""

import gymnasium
import numpy as np
import pygame
import pytest

from agent_client import InputError, StepwireError
from agent_client.demos import keyboard, load_demos, play, record
from agent_client.demos.keyboard import KeyboardPolicy
from agent_client.demos.keymaps import _BUILT_IN, key_map_for
from agent_client.demos.recording import PlayerLeftError


class Typist(gymnasium.Wrapper):
    """Posts one line of the script at each frame: "+left" presses a key and "-left" lets it go."""

    def __init__(self, env_id, script, steps=None, **metadata):
        super().__init__(gymnasium.make(env_id, max_episode_steps=steps or len(script)))
        self.script = iter(script)
        self.metadata = self.env.metadata | metadata

    def render(self):
        for word in next(self.script, "").split():
            kind = pygame.KEYDOWN if word[0] == "+" else pygame.KEYUP
            pygame.event.post(pygame.event.Event(kind, key=pygame.key.key_code(word[1:])))
        picture = np.zeros((20, 40, 3), np.uint8)
        picture[:, 20:] = 200, 100, 50
        return picture


@pytest.fixture(autouse=True)
def _dummy_display(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(keyboard, "IDLE_SECONDS", 0.05)


def actions_of(env, *bindings):
    with KeyboardPolicy(env, key_map_for(env, bindings), fps=1e6) as policy:
        (episode,) = play(env, policy, episodes=1)
        screen = pygame.display.get_surface()
        assert (screen.get_size(), screen.get_at((599, 0))[:3]) == ((600, 300), (200, 100, 50))
    return episode.actions.tolist()


def test_held_keys_repeat_the_latest_wins_and_a_tap_between_frames_counts():
    script = ["+left", "", "+right", "-right", "-left", "+right -right", "", "+q"]
    assert actions_of(Typist("MountainCar-v0", script)) == [0, 0, 2, 0, 1, 2, 1, 1]


def test_ones_own_map_with_a_chord_and_continuous_actions():
    env = Typist("Pendulum-v1", ["+a", "+space", "-a", "-space"])
    assert actions_of(env, "a=0.5", "Space+A=[2]", "none=-1") == [[0.5], [2], [-1], [-1]]


@pytest.mark.parametrize(
    "offered", [{"d": 1, "dw": 2, " ": 3}, {("d",): 1, (100, 119): 2, 32: 3}, [["d", 1], [["d", "w"], 2], [" ", 3]]]
)
def test_an_environments_own_map_with_arrows_for_wasd(offered, monkeypatch):
    monkeypatch.delitem(_BUILT_IN, "Taxi")
    env = Typist("Taxi-v4", ["+d", "+up", "-d -up", "+space"], keys_to_action=offered, noop_action=5)
    assert actions_of(env) == [1, 2, 5, 3]


def test_get_keys_to_action_with_the_key_codes_of_sdl_1(monkeypatch):
    monkeypatch.delitem(_BUILT_IN, "MountainCar")
    assert actions_of(Typist("MountainCar-v0", ["+right", "+left", "-right", "-left"])) == [2, 1, 0, 1]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", _BUILT_IN)
def test_each_built_in_map_fits_its_game(name):
    version = max(spec.version for spec in gymnasium.registry.values() if spec.name == name and not spec.namespace)
    env = gymnasium.make(f"{name}-v{version}")
    with KeyboardPolicy(env, keys := key_map_for(env)):
        assert len({np.asarray(action).tobytes() for action in keys.actions.values()}) == len(keys.actions) > 1


def test_escape_keeps_the_finished_episodes(tmp_path):
    env = Typist("MountainCar-v0", ["+left", "", "+right", "+escape"], steps=2)
    with KeyboardPolicy(env, key_map_for(env), fps=1e6) as policy, pytest.raises(PlayerLeftError):
        record(env, policy, episodes=5, out=tmp_path)
    assert [episode.actions.tolist() for episode in load_demos(tmp_path)] == [[0, 0]]


@pytest.mark.parametrize(("env_id", "script"), [("MountainCar-v0", [""]), ("CartPole-v1", ["+left -left", ""])])
def test_the_game_waits_for_a_first_key_and_for_any_key_if_it_has_no_idle_action(env_id, script):
    with pytest.raises(PlayerLeftError, match="No key was pressed"):
        actions_of(Typist(env_id, script))


def test_in_a_game_that_waits_a_held_key_repeats_only_after_a_pause(monkeypatch):
    monkeypatch.setattr(keyboard, "_REPEAT_AFTER_SECONDS", 1000)
    assert actions_of(Typist("CartPole-v1", ["+left", "+right"])) == [0, 1]
    with pytest.raises(PlayerLeftError, match="No key was pressed"):
        actions_of(Typist("CartPole-v1", ["+left", ""]))
    monkeypatch.setattr(keyboard, "_REPEAT_AFTER_SECONDS", 0)
    assert actions_of(Typist("CartPole-v1", ["+left", ""])) == [0, 0]


@pytest.mark.parametrize(
    ("binding", "message"),
    [
        ("left", "KEY=ACTION"),
        ("left=go", "KEY=ACTION"),
        ("left=3", r"not an action of Discrete\(3\)"),
        ("left=0.5", "not an action"),
        ("lefft=0", "Did you mean left"),
        ("none=0", "no key map"),
    ],
)
def test_a_bad_binding_is_named(binding, message):
    with pytest.raises(InputError, match=message):
        actions_of(Typist("MountainCar-v0", [""]), binding)


def test_no_display_is_an_error_not_an_invisible_window(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "no-such-driver")
    with pytest.raises(StepwireError, match="Cannot open a window"):
        actions_of(Typist("MountainCar-v0", [""]))
