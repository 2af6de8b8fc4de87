"""What an API server does not check: that the objects agree with each other, and with our commands."""

import contextlib
import tomllib
from pathlib import Path

import pytest

from agent_client.telemetry.exporter import Exporter
from env_service.wire.endpoints import split_address
from tests.support.container_commands import meaning_of
from tests.support.k8s_manifests import BUILDS, objects, pods, scrape_config
from tests.support.processes import ROOT, fetch, free_ports

VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
IMAGES = {f"stepwire-{target}:{VERSION}": target for target in ("server", "trainer")}
IMAGES[f"stepwire-game:{VERSION}"] = "server"
SECRETS = {"token": ["token"], "tls": ["tls.crt", "tls.key", "ca.crt"]}  # What the manual says to create.

every_build = pytest.mark.parametrize("build", BUILDS)
_meanings = {}


def ours(build):
    """(workload, pod, container, meaning) for each container of our images, in the order that they start."""
    for name, pod in pods(build).items():
        for container in [*pod["spec"].get("initContainers", []), *pod["spec"]["containers"]]:
            if container["image"].startswith("stepwire"):
                variables = {item["name"]: item["value"] for item in container.get("env", [])}
                line = IMAGES[container["image"]], container["args"], variables
                if repr(line) not in _meanings:
                    _meanings[repr(line)] = meaning_of(*line)
                yield name, pod, container, _meanings[repr(line)]


def ports_of(pod):
    return {port["name"]: port["containerPort"] for one in pod["spec"]["containers"] for port in one["ports"]}


def matches(selector, pod):
    labels = pod["metadata"]["labels"]
    wanted = {key: [value] for key, value in selector.get("matchLabels", {}).items()}
    wanted |= {rule["key"]: rule["values"] for rule in selector.get("matchExpressions", [])}
    return all(labels.get(key) in values for key, values in wanted.items())


def selected(build, selector):
    return {name: pod for name, pod in pods(build).items() if matches(selector, pod)}


def admitted(build, client, pod, port):
    policies = [item["spec"] for item in objects(build, "NetworkPolicy").values()]
    policies = [policy for policy in policies if matches(policy["podSelector"], pod)]
    return not policies or any(
        {"port": port} in rule["ports"] and "podSelector" in peer and matches(peer["podSelector"], client)
        for policy in policies
        for rule in policy.get("ingress", [])
        for peer in rule["from"]
    )


@every_build
def test_declared_ports_and_probes_are_those_that_the_command_opens(build):
    for _, _, container, meaning in ours(build):
        assert {port["name"]: port["containerPort"] for port in container.get("ports", [])} == meaning.listens
        for probe in (value for key, value in container.items() if key.endswith("Probe")):
            assert (probe.get("httpGet") or probe["tcpSocket"])["port"] in meaning.listens


@every_build
def test_commands_write_where_they_may_and_read_what_is_mounted(build):
    written = set()
    for name, pod, container, meaning in ours(build):
        volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
        mounts = {Path(mount["mountPath"]): volumes[mount["name"]] for mount in container["volumeMounts"]}
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert "emptyDir" in mounts[Path("/tmp")]
        for path in meaning.reads:
            if secret := mounts[path.parent].get("secret"):
                assert path.name in (
                    [item["path"] for item in secret.get("items", [])] or SECRETS[secret["secretName"]]
                )
            else:
                assert (name, path) in written
        for path in meaning.writes:
            written.add((name, path))
            if container in pod["spec"]["containers"]:  # A run folder must outlive its pod.
                claim = mounts[path.parent]["persistentVolumeClaim"]["claimName"]
                assert claim == name
                assert claim in objects(build, "PersistentVolumeClaim")


@every_build
def test_each_address_leads_through_a_service_and_the_policies_to_a_listener(build):
    services, dialled = objects(build, "Service"), 0
    listeners = {name: meaning for name, _, _, meaning in ours(build)}
    for _, client, _, meaning in ours(build):
        for host, port in map(split_address, meaning.dials):
            service = services[host]["spec"]
            (target,) = (item["targetPort"] for item in service["ports"] if item["port"] == port)
            ((name, pod),) = selected(build, {"matchLabels": service["selector"]}).items()
            assert listeners[name].listens[target] == port  # A headless Service translates no port.
            assert admitted(build, client, pod, target)
            assert not admitted(build, {"metadata": {"labels": {}}}, pod, target)
            serves_tls = any(path.name == "tls.key" for path in listeners[name].reads)
            assert meaning.settings.connection.uses_tls == serves_tls == (build in ("overlays/tls", "everything"))
            assert meaning.settings.connection.token_file
            dialled += 1
    assert dialled >= 2


@every_build
def test_every_selector_and_reference_finds_something(build):
    for service in objects(build, "Service").values():
        (pod,) = selected(build, {"matchLabels": service["spec"]["selector"]}).values()
        assert {port["targetPort"] for port in service["spec"]["ports"]} <= ports_of(pod).keys()
    for policy in objects(build, "NetworkPolicy").values():
        peers = [peer for rule in policy["spec"].get("ingress", []) for peer in rule["from"] if "podSelector" in peer]
        assert all(selected(build, part["podSelector"]) for part in [policy["spec"], *peers])
    for pod in pods(build).values():
        maps = [volume["configMap"] for volume in pod["spec"]["volumes"] if "configMap" in volume]
        maps += [source["configMapRef"] for source in pod["spec"]["containers"][0].get("envFrom", [])]
        assert {item["name"] for item in maps} <= objects(build, "ConfigMap").keys()


def test_servers_are_scaled_protected_and_given_time_to_drain(start_server):
    ((name, pod, container, meaning),) = (found for found in ours("base") if found[0] == "server")
    assert pod["spec"]["terminationGracePeriodSeconds"] >= meaning.settings.grace + 5
    assert meaning.settings.workers is None, "it would not follow the CPU limit"
    assert "cpu" in container["resources"]["limits"]
    assert objects("base", "Service")[name]["spec"]["clusterIP"] == "None"
    assert objects("base", "HorizontalPodAutoscaler")[name]["spec"]["scaleTargetRef"]["name"] == name
    assert list(selected("base", objects("base", "PodDisruptionBudget")[name]["spec"]["selector"])) == [name]
    server = start_server()
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert fetch(f"http://{server.metrics_address}{container[probe]['httpGet']['path']}") == "ok\n"


def test_the_games_run_names_a_game_of_the_file_that_the_image_has():
    meanings = {name: meaning.settings for name, _, _, meaning in ours("overlays/game")}
    example = ROOT / "examples/godot_game"
    assert f"games.toml {meanings['server'].games.parent}/" in (example / "Dockerfile").read_text()
    assert meanings["run-game"].env in tomllib.loads((example / meanings["server"].games.name).read_text())


def test_the_metrics_host_that_clients_are_given_answers_on_both_ip_families():
    arguments = (word for _, _, container, _ in ours("everything") for word in container["args"])
    (host,) = {word.partition("=")[2] for word in arguments if word.startswith("--metrics-host=")}
    (port,) = free_ports(1)
    with contextlib.closing(Exporter("env", "run", host, port)):
        for ip in ("127.0.0.1", "[::1]"):
            assert "process_cpu_seconds_total" in fetch(f"http://{ip}:{port}/metrics")


def test_prometheus_may_reach_every_pod_and_grafana_may_reach_it():
    everything = pods("everything")
    for _, pod, _, _ in ours("everything"):
        assert admitted("everything", everything["prometheus"], pod, "metrics")
    assert admitted("everything", everything["grafana"], everything["prometheus"], "http")
    assert not admitted("everything", everything["actor"], everything["grafana"], "http")


def test_the_operator_scrapes_the_same_pods_under_the_same_labels():
    monitor = objects("overlays/operator", "PodMonitor")["stepwire"]["spec"]
    assert selected("everything", monitor["selector"]).keys() == {name for name, *_ in ours("everything")}
    (endpoint,), (job,) = monitor["podMetricsEndpoints"], scrape_config("everything")["scrape_configs"]
    renamed = {"sourceLabels": "source_labels", "targetLabel": "target_label"}
    assert endpoint["port"] == "metrics"
    assert [{renamed.get(key, key): value for key, value in rule.items()} for rule in endpoint["relabelings"]] == [
        {"target_label": "job", "replacement": job["job_name"]},
        *job["relabel_configs"][1:],
    ]
