import json
import shlex
from pathlib import Path

import pytest
import yaml

from env_service.wire.endpoints import split_address
from tests.support.container_commands import meaning_of
from tests.support.processes import ROOT, output_of


def configured(*flags):
    text = output_of("docker-compose", "--file", ROOT / "compose.yaml", *flags, "config", "--format=json")
    return json.loads(text)["services"]


@pytest.fixture(scope="module")
def services():
    return configured("--profile=actors")


@pytest.fixture(scope="module")
def commands(services):
    """The meaning of each command that each of our services runs."""
    found = {}
    for name, service in services.items():
        if "build" in service:
            lines = [service["command"]]
            if service.get("entrypoint") == ["sh", "-c"]:
                parts = service["command"][0].split("&&")
                lines = [shlex.split(part.partition("agent-client")[2]) for part in parts]
                assert parts[-1].split()[0] == "exec", "the shell would swallow SIGTERM"
            found[name] = [
                meaning_of(service["build"]["target"], line, service.get("environment", {})) for line in lines
            ]
    return found


def answering_to(host, services):
    names = [
        name for name, one in services.items() if host in [name, *(one["networks"]["default"] or {}).get("aliases", [])]
    ]
    assert names, f"no service is called {host}"
    return names


def test_up_starts_two_servers_two_trainers_and_the_monitoring():
    assert sorted(configured()) == ["grafana", "guided", "prometheus", "server-1", "server-2", "unguided"]


def test_ports_are_published_on_loopback_only_and_something_listens_on_them(services, commands):
    published = [(name, port) for name, service in services.items() for port in service.get("ports", [])]
    assert {port["host_ip"] for _, port in published} == {"127.0.0.1"}
    assert len({port["published"] for _, port in published}) == len(published)
    for name, port in published:
        assert name not in commands or port["target"] == commands[name][-1].listens["grpc"]


def test_every_address_that_a_client_dials_is_served(services, commands):
    dialled = {split_address(address) for lines in commands.values() for line in lines for address in line.dials}
    assert {host for host, _ in dialled} == {"servers", "learner"}
    for host, port in dialled:
        assert {commands[name][-1].listens["grpc"] for name in answering_to(host, services)} == {port}


def test_commands_write_where_they_may_and_read_what_exists(services, commands):
    for name, lines in commands.items():
        service, written = services[name], []
        assert service["read_only"]
        writable = [*service["tmpfs"], *(volume["target"] for volume in service.get("volumes", []))]
        for line in lines:
            assert set(line.reads) <= set(written)
            assert all(any(path.is_relative_to(folder) for folder in writable) for path in line.writes)
            written += line.writes


def test_servers_get_longer_to_stop_than_they_drain_for(services, commands):
    for name in answering_to("servers", services):
        assert float(services[name]["stop_grace_period"].removesuffix("s")) > commands[name][0].settings.grace


def test_prometheus_scrapes_every_one_of_our_services_under_the_right_job(services, commands):
    output_of("promtool", "check", "config", ROOT / "monitoring/prometheus.yml")
    scraped = {}
    for job in yaml.safe_load((ROOT / "monitoring/prometheus.yml").read_text())["scrape_configs"]:
        targets = [split_address(target) for group in job.get("static_configs", []) for target in group["targets"]]
        targets += [(host, group["port"]) for group in job.get("dns_sd_configs", []) for host in group["names"]]
        scraped |= {name: (job["job_name"], port) for host, port in targets for name in answering_to(host, services)}
    jobs = {"server": "stepwire-server", "trainer": "stepwire-client"}
    assert scraped == {
        name: (jobs[services[name]["build"]["target"]], lines[-1].listens["metrics"])
        for name, lines in commands.items()
    }


def test_grafana_is_given_its_data_source_and_dashboards(services):
    for service in services.values():
        assert all(Path(item["source"]).exists() for item in service.get("volumes", []) if item["type"] == "bind")
    mounted = {volume["target"]: Path(volume["source"]) for volume in services["grafana"]["volumes"]}
    sources, providers = (
        yaml.safe_load(mounted[f"/etc/grafana/provisioning/{kind}/stepwire.yml"].read_text())
        for kind in ("datasources", "dashboards")
    )
    assert sources["datasources"][0]["url"] == f"http://prometheus:{services['prometheus']['ports'][0]['target']}"
    folder = providers["providers"][0]["options"]["path"]
    home = Path(services["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert (mounted[folder] / home.relative_to(folder)).is_file()
