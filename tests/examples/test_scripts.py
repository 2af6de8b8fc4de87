import importlib
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from env_service.common.local_server import LocalServer
from tests.conftest import ROOT
from tests.support.processes import fetch
from tests.support.servers import eventually, kill, kill_workers, metric
from tests.support.twins import Twins

ORCHARD = ROOT / "examples/own_environment"


def run(script, *arguments):
    done = subprocess.run([sys.executable, script, *arguments], capture_output=True, text=True, timeout=220)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_no_example_is_left_untested():
    """A new example needs a test in this folder, and then a place here. Every .toml file is run as it is found."""
    examples = ROOT / "examples"
    scripts = {path.relative_to(examples).as_posix() for path in examples.rglob("*.py")}
    assert scripts == {
        "minimal_server/server.py",
        *(f"own_algorithm/munchausen/{name}.py" for name in ("__init__", "algorithm", "fourier", "settings")),
        "own_environment/orchard.py",
        "own_environment/play.py",
        "rllib_ppo.py",  # These three are run by tests/frameworks.
        "tianshou_ppo.py",
        "torchrl_ppo.py",
        "sb3_ppo.py",
        "single_file_ppo.py",
    }


def test_stable_baselines3_learns_cartpole_through_a_server(server):
    output = run(ROOT / "examples/sb3_ppo.py", "--server", server)
    assert int(re.search(r"mean return (\d+)", output)[1]) >= 150


def test_a_script_that_takes_only_an_id_ends_with_the_local_weights_though_its_server_is_killed(
    server, start_server, monkeypatch, tmp_path
):
    script, doomed = ROOT / "examples/single_file_ppo.py", start_server()
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    monkeypatch.setenv("STEPWIRE_SERVER", f"{doomed.address},{server}")
    monkeypatch.setenv("STEPWIRE_METRICS_PORT", str(port))
    with ThreadPoolExecutor() as pool:
        remote = pool.submit(run, script, "--env-id", "agent_client.ids:remote/CartPole-v1")
        eventually(lambda: metric(doomed, "sessions") == 4 and metric(doomed, "steps_total") > 200, 100)
        kill(doomed)
        recovered = 'stepwire_client_recoveries_total{env="CartPole-v1",run="single_file_ppo"} 4'
        eventually(lambda: recovered in fetch(f"http://127.0.0.1:{port}/metrics"))
        assert run(script) == remote.result()


def test_ones_own_environment_is_served_snapshotted_and_outlives_its_workers(monkeypatch):
    monkeypatch.chdir(ORCHARD)
    monkeypatch.syspath_prepend(ORCHARD)
    importlib.import_module("orchard")
    with LocalServer("--import", "orchard", "--allow", "example/*") as server:
        _, fullest, barest, again = map(float, re.findall(r": (\S+)", run("play.py", server.address)))
        assert barest < fullest == again

        with Twins.single(server.address, "example/Orchard-v0") as twins:
            assert twins.play(25) == 2
            kill_workers(server)
            for _ in range(5):
                twins.both("step", 0)
            twins.both("reset")
            assert twins.remote.stats.recoveries >= 1
