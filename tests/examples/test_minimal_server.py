import subprocess
import sys

import pytest
from gymnasium.utils.env_checker import check_env

import agent_client
from env_service.conformance.settings import Check
from env_service.conformance.suite import find_subject, run_all
from tests.conftest import ROOT

SCRIPT = ROOT / "examples/minimal_server/server.py"
ENV_ID = "example/Corridor-v0"
# An entry of None makes an import fail.
WITHOUT_STEPWIRE = f"""
import runpy, sys
sys.modules.update(env_service=None, agent_client=None, gymnasium=None, numpy=None)
runpy.run_path({str(SCRIPT)!r}, run_name="__main__")
"""


@pytest.fixture(scope="module")
def corridor():
    line = [sys.executable, "-c", WITHOUT_STEPWIRE, "--port", "0"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.kill()


def test_it_passes_what_is_required_and_skips_the_rest(corridor):
    outcomes = list(run_all(find_subject(Check(address=corridor, env=ENV_ID, steps=40))))
    assert [outcome for outcome in outcomes if outcome.status == "failed"] == []
    skipped = {outcome.name.partition("-")[0] for outcome in outcomes if outcome.status == "skipped"}
    assert skipped == {"health", "render", "vector", "batched", "replay", "wrong"}


@pytest.mark.filterwarnings("ignore:.*render")
def test_the_client_plays_it(corridor):
    with agent_client.make(ENV_ID, server=corridor) as env:
        check_env(env)
        (start,), _ = env.reset(seed=1)
        steps = [env.step(1) for _ in range(8 - int(start))]
        assert [observation[0] for observation, *_ in steps] == list(range(int(start) + 1, 9))
        assert steps[-1][1:] == (1.0, True, False, {})
        with pytest.raises(agent_client.InputError, match="An action is 0 or 1"):
            env.step(2)
        with pytest.raises(agent_client.SnapshotError, match="does not support recovery"):
            env.snapshot()
    with pytest.raises(agent_client.StepwireError, match="offers only FORM_SINGLE"):
        agent_client.make_vec(ENV_ID, 2, server=corridor)
