import itertools
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pettingzoo
import pytest

import agent_client
import env_service.games  # noqa: F401
import tests.envs.changing_agents  # noqa: F401
from agent_client import EpisodeLost, InputError, PlayerMissing, SnapshotError
from tests.support.exact_equality import assert_same
from tests.support.servers import eventually, holder, kill, kill_workers, metric

GAME, SEATS = "stepwire/KeepAway-v0", ("defender", "attacker")
_names = itertools.count()


@pytest.fixture
def join():
    """Joins the test's own world, and leaves it afterwards."""
    world, opened = f"table-{next(_names)}", []

    def join_(seat, server, env_id=GAME, size=None, **rules):
        arguments = {"world": world, "seat": seat, "server": server, **rules}
        opened.append(
            agent_client.join_vec(env_id, size, **arguments) if size else agent_client.join(env_id, **arguments)
        )
        return opened[-1]

    yield join_
    for env in opened:
        env.close()


def together(*calls):
    """Each call's result, or the error that it raised."""
    with ThreadPoolExecutor(len(calls)) as threads:
        return [future.exception(60) or future.result() for future in [threads.submit(call) for call in calls]]


def play(players, local, steps, harm=lambda t: None, shared=False):
    def reset(seed):
        results = together(lambda: players[0].reset(seed=seed), players[1].reset)
        observations, infos = local.reset(seed=seed)
        assert_same(results, [(observations[seat], infos[seat]) for seat in SEATS])

    rng = np.random.default_rng(0)
    reset(4)
    for t in range(steps):
        harm(t)
        a, b = rng.integers(5, size=2).tolist()
        results = together(lambda a=a: players[0].step(a), lambda b=b: players[1].step(b))
        *parts, infos = local.step({"defender": a, "attacker": b})
        if shared:
            infos = {"defender": {"actions": {"attacker": b}}, "attacker": {"actions": {"defender": a}}}
        assert_same(results, [(*(part[seat] for part in parts), infos[seat]) for seat in SEATS])
        if not local.agents:
            reset(None)


@pytest.mark.parametrize("shared", [False, True])
def test_seats_see_their_own_part_of_the_local_game(server, join, shared):
    players = [join("defender", server, share_actions=shared), join("attacker", server)]
    local = pettingzoo.make("parallel", GAME)
    assert_same([each.observation_space for each in players], [local.observation_space(seat) for seat in SEATS])
    play(players, local, 55, shared=shared)


def test_players_rebuild_their_world_after_a_worker_and_then_a_server_die(start_server, join):
    servers = [start_server(), start_server()]
    addresses = [each.address for each in servers]
    players = [join("defender", addresses, share_actions=True), join("attacker", addresses[::-1])]

    def harm(t):
        if t in (0, 10, 25):
            kill_workers(holder(servers))
        if t == 37:
            kill(holder(servers))

    play(players, pettingzoo.make("parallel", GAME), 55, harm, shared=True)
    assert [each.stats.recoveries for each in players] == [4, 4]


def test_players_leave_a_draining_server_between_episodes(start_server, join):
    servers = [start_server("--grace", 100), start_server("--grace", 100)]
    players = [join(seat, [each.address for each in servers]) for seat in SEATS]
    first = holder(servers)
    with pytest.raises(InputError, match="is taken"):  # and not offered in a second world on the other replica
        join("attacker", [each.address for each in servers])

    def drain(t):
        if t == 5:
            first.process.send_signal(signal.SIGTERM)
            eventually(lambda: metric(first, "draining"))

    play(players, pettingzoo.make("parallel", GAME), 30, drain)
    assert first.process.wait(30) == 0


@pytest.mark.parametrize("last_step", [3, 24])
def test_a_turn_that_only_one_seat_heard_about_is_finished_for_the_other(victim, join, last_step):
    local = pettingzoo.make("parallel", GAME)
    players = [join(seat, victim.address, size=1) for seat in SEATS]
    together(lambda: players[0].reset(seed=4), players[1].reset)
    local.reset(seed=4)
    for _ in range(last_step):
        together(*(lambda each=each: each.step(np.array([1])) for each in players))
        local.step(dict.fromkeys(SEATS, 1))
    players[1].step_async(np.array([2]))
    players[0].step(np.array([3]))
    players[1]._shards.sessions[0]._hang_up("its answer never arrived")
    kill_workers(victim)
    expected = local.step({"defender": 3, "attacker": 2})

    def go_on(env):
        return env.step(np.array([0]))[0] if local.agents else env.reset()[0]

    late, ahead = together(lambda: (players[1].step_wait()[0], go_on(players[1])), lambda: go_on(players[0]))
    assert_same(late[0][0], expected[0]["attacker"])
    following = (local.step(dict.fromkeys(SEATS, 0)) if local.agents else local.reset())[0]
    assert_same([ahead[0], late[1][0]], [following[seat] for seat in SEATS])


def test_a_seat_cannot_read_the_state_in_its_own_history(server, join):
    players = [join(seat, server) for seat in SEATS]
    together(lambda: players[0].reset(seed=1), players[1].reset)
    for each in players:
        (share,) = each._session._history.to_message(b"").turns[0].turn.shares
        assert len(share.share) > 100
        assert b"generator" not in share.share


def test_all_learn_that_a_world_could_not_be_rebuilt(victim, join):
    players = [join(seat, victim.address, "test/Punctual-v0", size=2) for seat in ("early", "steady", "late")]
    step = [lambda each=each: each.step(np.zeros(2, int)) for each in players]
    together(*(each.reset for each in players))
    before = together(*step)
    kill_workers(victim)
    for old, (observations, _, _, truncated, infos) in zip(before, together(*step), strict=True):
        assert_same(observations, old[0])
        assert truncated.all()
        assert infos["episode_lost"].all()
    together(*(each.reset for each in players))
    assert not any(result[3].any() for result in together(*step))


def test_a_player_whose_partner_never_returns_is_told(victim, join):
    defender, attacker = join("defender", victim.address, turn_timeout=1.5), join("attacker", victim.address)
    together(defender.reset, attacker.reset)
    kill_workers(victim)
    with pytest.raises(EpisodeLost):
        defender.step(0)
    with pytest.raises(EpisodeLost):
        attacker.step(0)
    assert all(isinstance(result, tuple) for result in together(defender.reset, attacker.reset))


def test_agents_that_leave_and_join_are_not_waited_for(server, join):
    def episodes(seat, env):
        seen = []
        for seed in (2, None):
            seen.append(env.reset(seed=seed)[0])
            ended = False
            while not ended:
                observation, _, terminated, truncated, _ = env.step(len(seat) % 3)
                seen.append(observation)
                ended = terminated or truncated
        return seen

    local = pettingzoo.make("parallel", "test/Relay-v0")
    expected = {seat: [] for seat in local.possible_agents}
    for seed in (2, None):
        shown = [local.reset(seed=seed)[0]]
        while local.agents:
            shown.append(local.step({seat: len(seat) % 3 for seat in local.agents})[0])
        for seat, observation in (item for observations in shown for item in observations.items()):
            expected[seat].append(observation)
    players = {seat: join(seat, server, "test/Relay-v0") for seat in expected}
    assert_same(together(*(lambda pair=pair: episodes(*pair) for pair in players.items())), list(expected.values()))


def test_a_batch_of_worlds_with_masked_resets(server, join):
    players = [join(seat, server, size=3, share_actions=True, max_cycles=4) for seat in SEATS]
    with agent_client.make_parallel_vec(GAME, 3, server=server, max_cycles=4) as whole:
        results, expected = together(lambda: players[0].reset(seed=9), players[1].reset), whole.reset(seed=9)
        for t in range(9):
            assert_same([result[0] for result in results], [expected[0][seat] for seat in SEATS])
            actions = {"defender": np.array([t % 5, 1, 2]), "attacker": np.array([4, 3, t % 2])}
            for each, seat in zip(players, SEATS, strict=True):
                each.step_async(actions[seat])
            results, expected = [each.step_wait() for each in players], whole.step(actions)
            assert_same(
                results[0],
                (*(part["defender"] for part in expected[:4]), {"actions": {"attacker": actions["attacker"]}}),
            )
            if (ended := results[0][3]).any():
                options = {"reset_mask": ended}
                results = together(
                    *(lambda each=each, options=options: each.reset(options=options) for each in players)
                )
                expected = whole.reset(options=options)


def test_refusals_and_the_removal_of_an_empty_world(server, join):
    defender = join("defender", server, max_cycles=5)
    for seat, arguments, cause in [
        ("defender", {"max_cycles": 5}, "is taken"),
        ("atacker", {"max_cycles": 5}, "Did you mean attacker"),
        ("attacker", {}, "made with arguments"),
        ("attacker", {"max_cycles": 5, "share_actions": True}, "share_actions: False"),
    ]:
        with pytest.raises(InputError, match=cause):
            join(seat, server, **arguments)
    with pytest.raises(InputError, match="reset"):
        defender.step(0)
    with pytest.raises(InputError, match="outside the action space"):
        defender.step(9)
    with pytest.raises(SnapshotError):
        defender.snapshot()
    defender.close()
    assert join("defender", server, share_actions=True).spec.max_episode_steps == 25


def test_a_late_player_gives_the_other_an_error_and_the_episode_goes_on(server, join):
    defender, attacker = join("defender", server, turn_timeout=1.5), join("attacker", server)
    local = pettingzoo.make("parallel", GAME)
    together(lambda: defender.reset(seed=1), attacker.reset), local.reset(seed=1)
    with pytest.raises(PlayerMissing, match=r"attacker did not act within 1\.5 s"):
        defender.step(3)
    results = together(lambda: defender.step(1), lambda: attacker.step(2))
    assert_same(results[0][0], local.step({"defender": 1, "attacker": 2})[0]["defender"])
    attacker.close()
    with pytest.raises(PlayerMissing, match="attacker has left"):
        defender.step(0)


def test_a_default_action_is_played_and_flagged(victim, join):
    rules = {"turn_timeout": 1.5, "play_defaults": True, "default_actions": {"attacker": 4}}
    defender, attacker = join("defender", victim.address, **rules), join("attacker", victim.address)
    local = pettingzoo.make("parallel", GAME)
    together(lambda: defender.reset(seed=1), attacker.reset), local.reset(seed=1)
    observation, _, _, _, info = defender.step(3)
    first = local.step({"defender": 3, "attacker": 4})
    assert_same((observation, info), (first[0]["defender"], {"defaulted": ["attacker"]}))
    _, (_, reward, _, _, info) = together(lambda: defender.step(1), lambda: attacker.step(2))
    assert (reward, info) == (
        first[1]["attacker"] + local.step({"defender": 1, "attacker": 2})[1]["attacker"],
        {"missed_steps": 1},
    )
    kill_workers(victim)
    results = together(lambda: defender.step(0), lambda: attacker.step(0))
    assert_same(results[1][0], local.step(dict.fromkeys(SEATS, 0))[0]["attacker"])


def test_a_seat_that_was_late_when_the_server_died_loses_its_episode_alone(victim, join):
    defender = join("defender", victim.address, turn_timeout=1.5, play_defaults=True, render_mode="rgb_array")
    attacker = join("attacker", victim.address, render_mode="rgb_array")
    local = pettingzoo.make("parallel", GAME, render_mode="rgb_array")
    together(lambda: defender.reset(seed=1), attacker.reset), local.reset(seed=1)
    defender.step(3), local.step({"defender": 3, "attacker": 0})
    kill_workers(victim)
    frame, late = together(defender.render, lambda: attacker.step(2))
    assert_same(frame, local.render())
    assert isinstance(late, EpisodeLost)
    attacker.reset()
    results = together(lambda: defender.step(1), lambda: attacker.step(1))
    assert_same(results[0][0], local.step(dict.fromkeys(SEATS, 1))[0]["defender"])


def test_a_reset_in_mid_episode_truncates_the_others(server, join):
    defender, attacker = join("defender", server), join("attacker", server)
    _, (first, _) = together(defender.reset, attacker.reset)
    _, (step, _) = together(defender.reset, lambda: (attacker.step(1), attacker.reset()))
    assert_same(step, (first, 0.0, False, True, {"episode_lost": True}))


def test_a_killed_players_seat_is_held_for_its_ticket(server, join):
    defender = join("defender", server)
    world = defender._session.dialer.open_request.seat.world
    program = (
        f"import agent_client, os; env = agent_client.join({GAME!r}, world={world!r}, seat='attacker',"
        f" server={server!r}, ticket='mine'); env.reset(); env.step(2); os.kill(os.getpid(), 9)"
    )
    local = pettingzoo.make("parallel", GAME)
    with subprocess.Popen([sys.executable, "-c", program]) as other:
        defender.reset(seed=1), local.reset(seed=1)
        defender.step(1)
        assert other.wait(30) == -9
    with pytest.raises(InputError, match="is taken"):
        join("attacker", server)
    back = join("attacker", server, ticket="mine")
    assert_same(back.reset()[0], local.step({"defender": 1, "attacker": 2})[0]["attacker"])


def test_a_broken_stream_takes_its_seat_back_and_no_step_is_played_twice(server, join):
    players = [join(seat, server) for seat in SEATS]
    play(players, pettingzoo.make("parallel", GAME), 8, lambda t: t == 4 and players[1]._session._stream.close())
    assert [each.stats.recoveries for each in players] == [0, 1]
