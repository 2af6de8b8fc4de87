import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest

import agent_client
from tests.support.servers import eventually, metric


def run(*arguments, **variables):
    command = [sys.executable, "-m", "env_service", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, env=os.environ | variables)


def test_list_shows_what_is_allowed(start_server):
    server = start_server("--allow", "CartPole-v1", "stepwire/KeepAway-*")
    assert json.loads(run("list", server.address, "--json").stdout)["environments"] == {
        "CartPole-v1": ["single", "vector", "batched"],
        "stepwire/KeepAway-v0": ["parallel", "parallel_vector"],
    }
    assert "FrameStackObservation" in run("list", STEPWIRE_SERVER=server.address).stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--port", "TAKEN"], "Address already in use. Choose another --port"),
        (["--metrics-port", "TAKEN"], "Address already in use. Choose another --metrics-port"),
        (["--import", "no_such_module"], "--import no_such_module failed"),
        (["--allow", "Nothing-*"], "matches no environment"),
    ],
)
def test_serve_refuses_in_one_line(arguments, cause):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        arguments = [taken.getsockname()[1] if word == "TAKEN" else word for word in arguments]
        done = run("serve", "--port", 0, "--metrics-port", 0, *arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done.stderr
    assert cause in done.stderr


def test_a_setting_out_of_range_is_bad_usage():
    done = run("serve", "--max-sessions", 0)
    assert done.returncode == 2
    assert "--max-sessions must be above 0" in done.stderr


def test_json_logs_keep_a_peers_text_as_text():
    done = run("list", 'x"\n', STEPWIRE_LOG_FORMAT="json")
    assert json.loads(done.stderr)["level"] == "error"


def test_metrics_count_steps_and_no_label_comes_from_a_client(start_server):
    server = start_server()
    with pytest.raises(agent_client.InputError):
        agent_client.make("invented-v0", server=server.address)
    with agent_client.make_vec("test/Walk", 3, server=server.address) as envs:
        envs.reset()
        for _ in range(12):  # ten steps, the autoreset, and one more
            envs.step(np.zeros(3, int))
        expected = {
            "steps_total": 33,
            "episodes_total": 3,
            "step_duration_seconds_count": 12,
            "reset_duration_seconds_count": 1,
        }
        eventually(lambda: metric(server, "steps_total") >= 33)
        for name, value in expected.items():
            assert metric(server, name) == metric(server, name, env="test/Walk-v0") == value
        assert (metric(server, "sessions"), metric(server, "environments")) == (1, 3)
        assert metric(server, "sent_bytes_total") > metric(server, "received_bytes_total") > 0


def test_the_front_and_the_remote_clients_import_no_torch():
    program = "import sys, agent_client as a, env_service.server.serve; a.make_vec, a.join; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "grpc" in modules
    assert "torch" not in modules
