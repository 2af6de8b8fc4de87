import os
import sys
from pathlib import Path
from unittest import mock

import gymnasium
import pytest
import trustme
from hypothesis import HealthCheck, settings

from env_service.common.local_server import LocalServer

ROOT = Path(__file__).parent.parent
TEST_ENV_MODULES = [f"tests.envs.{path.stem}" for path in sorted((ROOT / "tests/envs").glob("[!_]*.py"))]

for name in [name for name in os.environ if name.startswith("STEPWIRE_")]:
    del os.environ[name]
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
os.environ.update(SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy", OMP_NUM_THREADS="1")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def _start(*arguments):
    return LocalServer("--import", *TEST_ENV_MODULES, *arguments)


@pytest.fixture(scope="session")
def server():
    """The address of a server that offers everything, the environments of tests/envs included. Never harm it."""
    with _start("--allow-attr", "*") as running:
        yield running.address


@pytest.fixture
def start_server():
    """Starts a server of the test's own, with more arguments. It is killed when the test ends."""
    started = []

    def start(*arguments):
        started.append(_start(*map(str, arguments)))
        return started[-1]

    yield start
    for running in started:
        running.process.kill()
        running.process.wait(10)


@pytest.fixture(params=["direct", "gRPC alone"])
def both_paths(request, monkeypatch):
    """Runs a test with a direct channel, which a client on loopback gets by default, and without."""
    monkeypatch.setenv("STEPWIRE_DIRECT", str(int(request.param == "direct")))
    return request.param


@pytest.fixture
def fresh_ids():
    """For a test that imports `agent_client.ids`. The next such test imports it afresh, and other tests see no ids."""
    yield
    sys.modules.pop("agent_client.ids", None)
    for env_id in [known for known in gymnasium.registry if known.startswith("remote/")]:
        del gymnasium.registry[env_id]


@pytest.fixture
def own_algorithms():
    """For a test that registers algorithms or encoders. Other tests do not see them."""
    from agent_client.agents import encoders
    from agent_client.agents.registry import ALGORITHMS

    with mock.patch.dict(ALGORITHMS), mock.patch.dict(encoders._registered):
        yield


@pytest.fixture(autouse=True)
def demonstrations_are_used(request, caplog):
    """A test whose demonstrations failed their trial would pass without testing them. It needs `demo_trial=0`."""
    yield
    if "trial" not in request.node.nodeid:
        assert not [record for record in caplog.get_records("call") if "learns without them" in str(record.msg)]


@pytest.fixture
def pem(tmp_path):
    """A folder of certificates and keys."""
    ours, strangers = trustme.CA(), trustme.CA()
    ours.cert_pem.write_to_path(tmp_path / "ca")
    strangers.cert_pem.write_to_path(tmp_path / "other-ca")
    for name, authority, host in [("server", ours, "localhost"), ("client", ours, "a"), ("stranger", strangers, "a")]:
        issued = authority.issue_cert(host)
        issued.cert_chain_pems[0].write_to_path(tmp_path / name)
        issued.private_key_pem.write_to_path(tmp_path / f"{name}-key")
    return tmp_path


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Some tests log paths that are not UTF-8, which xdist cannot send from a worker."""
    report = yield
    report.sections = [(title, text.encode(errors="backslashreplace").decode()) for title, text in report.sections]
    return report


def pytest_sessionfinish(session):
    """In CI a skipped test is a failure: it means that a tool is missing, and that something went unchecked."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") == "true" and reporter and reporter.stats.get("skipped") and not session.exitstatus:
        reporter.write_line("\nerror: with CI=true no test may be skipped.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
