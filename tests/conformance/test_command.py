import json
import socket
import subprocess
import sys

import pytest

from env_service.conformance.settings import Check
from env_service.conformance.suite import CHECKS, find_subject, run_all, run_one
from env_service.wire.errors import InputError, ServerUnavailable
from tests.support.broken_servers import tampered
from tests.support.external_tools import tool


def command(*arguments):
    line = [sys.executable, "-m", "env_service", "check", *arguments, "--steps", "40"]
    return subprocess.run(line, capture_output=True, text=True, timeout=200)


def test_our_server_passes_every_check(start_server, tmp_path):
    token = tmp_path / "token"
    token.write_text("a-token-for-this-test")
    address = start_server("--token-file", token).address
    done = command(address, "--env", "CartPole-v1", "--idle", "0.1", "--token-file", token, "--json")
    assert json.loads(done.stdout) == {
        "ok": True,
        "checks": [{"name": name, "status": "passed", "reason": ""} for name in CHECKS],
    }
    assert done.returncode == 0


@pytest.mark.parametrize("env_id", ["Blackjack-v1", "stepwire/Reach-v0"])
def test_other_spaces_and_saved_states_pass(server, env_id):
    outcomes = list(run_all(find_subject(Check(address=server, env=env_id, steps=20, idle=0))))
    assert [outcome for outcome in outcomes if outcome.status == "failed"] == []
    assert {"replay", "bad-actions"} <= {outcome.name for outcome in outcomes if outcome.status == "passed"}


def test_autoreset_that_was_never_seen_is_not_said_to_pass(server):
    outcome = run_one(find_subject(Check(address=server, env="Pendulum-v1", steps=5)), "vector-next-step")
    assert (outcome.status, outcome.reason) == ("skipped", "no episode ended within 5 steps; raise --steps")


def test_a_failure_exits_with_1_and_the_servers_text_stays_text(server):
    def refuses(request, ask):
        response = ask(request)
        response.error.code, response.error.message = 1, "no\n\x1b[2Jpassed"
        return response

    with tampered(server, refuses) as address:
        done = command(address, "--env", "CartPole-v1")
    lines = done.stdout.splitlines()
    assert lines[0].split(maxsplit=2) == ["FAILED", "open", r"`open` got ERROR_CODE_ENVIRONMENT: no\n\x1b[2Jpassed"]
    assert lines[-1] == f"0 passed, 1 failed, {len(CHECKS) - 1} skipped"
    assert (done.returncode, done.stderr) == (1, "")


def test_what_cannot_be_checked_says_why(server):
    with pytest.raises(InputError, match=r"does not list 'Cartpole-v1'\. Did you mean CartPole-v1"):
        find_subject(Check(address=server, env="Cartpole-v1"))
    with pytest.raises(InputError, match="is not an address"):
        find_subject(Check(address="localhost", env="CartPole-v1"))
    with pytest.raises(InputError, match="--steps must be at least 2"):
        Check(address=server, env="CartPole-v1", steps=0)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(ServerUnavailable, match="nothing listens"):
            find_subject(Check(address=f"127.0.0.1:{unused.getsockname()[1]}", env="CartPole-v1"))


def test_grpcurl_lists_describes_and_plays_by_reflection_alone(server):
    def grpcurl(*arguments, requests=None):
        line = [tool("grpcurl"), "-plaintext", *(["-d", "@"] if requests else []), server, *arguments]
        return subprocess.run(line, input=requests, capture_output=True, text=True, timeout=60, check=True).stdout

    service = "stepwire.v1.EnvironmentService"
    assert {service, "grpc.health.v1.Health"} <= set(grpcurl("list").split())
    assert "rpc Session ( stream .stepwire.v1.SessionRequest )" in grpcurl("describe", service)
    assert "bytes data = 3" in grpcurl("describe", "stepwire.v1.Tensor")
    requests = '{"open": {"env_id": "CartPole-v1"}} {"reset": {}} {"step": {"action": {"integer": 1}}}'
    assert '"reward":{"real":1}' in "".join(grpcurl(f"{service}/Session", requests=requests).split())
