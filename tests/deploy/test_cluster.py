"""The manifests against a real kube-apiserver and etcd. It is one test because starting those is the cost."""

import json
import secrets
from contextlib import ExitStack

import pytest
import trustme
import yaml

from env_service.wire.endpoints import split_address
from tests.support.external_tools import tool
from tests.support.k8s_manifests import BUILDS, K8S, objects, pods, rendered, scrape_config
from tests.support.processes import Program, Prometheus, free_ports, output_of
from tests.support.servers import eventually


class Cluster:
    def __init__(self, folder, stack):
        self.folder = folder
        etcd, peers, port = free_ports(3)
        etcd, peers, self.url = f"http://127.0.0.1:{etcd}", f"http://127.0.0.1:{peers}", f"https://127.0.0.1:{port}"
        authority, token = trustme.CA(), secrets.token_hex()
        certificate = authority.issue_cert("127.0.0.1")
        authority.cert_pem.write_to_path(folder / "ca.pem")
        certificate.private_key_pem.write_to_path(folder / "key.pem")
        certificate.cert_chain_pems[0].write_to_path(folder / "cert.pem")
        (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        self.admin = self.kubeconfig("admin", token)
        programs = {
            "etcd": {
                "data-dir": folder / "etcd",
                "listen-client-urls": etcd,
                "advertise-client-urls": etcd,
                "listen-peer-urls": peers,
                "initial-advertise-peer-urls": peers,
                "initial-cluster": f"default={peers}",
            },
            "kube-apiserver": {
                "etcd-servers": etcd,
                "bind-address": "127.0.0.1",
                "advertise-address": "127.0.0.1",
                "secure-port": port,
                "endpoint-reconciler-type": "none",
                "cert-dir": folder,
                "tls-cert-file": folder / "cert.pem",
                "tls-private-key-file": folder / "key.pem",
                "token-auth-file": folder / "tokens.csv",
                "authorization-mode": "RBAC",
                "service-account-issuer": self.url,
                "service-account-key-file": folder / "key.pem",
                "service-account-signing-key-file": folder / "key.pem",
                "service-cluster-ip-range": "192.0.2.0/24,2001:db8::/112",  # Only numbers: nothing routes them.
                "disable-admission-plugins": "ServiceAccount",  # It waits for a controller that we do not run.
                "watch-cache": "false",
            },
        }
        for name, flags in programs.items():
            words = [f"--{flag}={value}" for flag, value in flags.items()]
            newest = stack.enter_context(Program(folder / f"{name}.log", tool(name), *words))
        newest.eventually(lambda: self.kubectl("get", "--raw=/readyz"))

    def kubeconfig(self, user, token):
        cluster = {"server": self.url, "certificate-authority": str(self.folder / "ca.pem")}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user, "namespace": "stepwire"}}],
            "current-context": "test",
        }
        (self.folder / user).write_text(yaml.safe_dump(config))
        return self.folder / user

    def kubectl(self, *arguments, given=None):
        own = [f"--kubeconfig={self.admin}", f"--cache-dir={self.folder}/cache", "--warnings-as-errors"]
        return output_of("kubectl", *own, *arguments, given=given)

    def apply(self, manifests, *flags):
        text = manifests if isinstance(manifests, str) else yaml.safe_dump_all(manifests)
        return self.kubectl("apply", "--server-side", "--validate=strict", "--filename=-", *flags, given=text)


def operator_kind(kind):
    """Stands in for one of the Prometheus Operator's definitions, without its schema."""
    plural, schema = f"{kind.lower()}s", {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.monitoring.coreos.com"},
        "spec": {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}],
        },
    }


def pod_of(name, template):
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, **template["metadata"]},
        "spec": template["spec"],
    }
    return json.loads(json.dumps(pod))


def check_admission(cluster):
    """Every object is valid, and draws no warning. That the same objects can fail shows that the checks are on."""
    cluster.apply([*objects("base", "Namespace").values(), *map(operator_kind, ("PodMonitor", "PrometheusRule"))])
    cluster.kubectl("wait", "--for=condition=Established", "crd", "--all", "--timeout=60s")
    for build in BUILDS:
        cluster.apply(rendered(build), "--dry-run=server")
    cluster.apply([pod_of(name, template) for name, template in pods("everything").items()], "--dry-run=server")

    with pytest.raises(AssertionError, match='violate PodSecurity "restricted'):
        cluster.apply(rendered("base").replace("runAsNonRoot: true", "runAsNonRoot: false"), "--dry-run=server")
    with pytest.raises(AssertionError, match="gracePeriod"):
        cluster.apply(rendered("base").replace("terminationGracePeriodSeconds", "gracePeriod"), "--dry-run=server")

    # As the manual has it, and twice, because Jobs refuse changes.
    assert "job.batch/run-guided created" in cluster.kubectl("apply", "-k", K8S / "overlays/monitoring")
    assert "job.batch/run-guided created" not in cluster.kubectl("apply", "-k", K8S / "overlays/monitoring")


def check_operator_rights(cluster):
    """kube-prometheus's account can find our pods because of the overlay, and gains nothing else."""

    def may(*what):
        try:
            return cluster.kubectl("auth", "can-i", *what, "--as=system:serviceaccount:monitoring:prometheus-k8s")
        except AssertionError as error:
            return str(error)

    assert may("list", "pods").startswith("no")
    cluster.apply(list(objects("overlays/operator", "Role").values()))
    cluster.apply(list(objects("overlays/operator", "RoleBinding").values()))
    eventually(lambda: all(may(verb, "pods") == "yes\n" for verb in ("get", "list", "watch")))
    for what in (["get", "secrets"], ["delete", "pods"], ["list", "pods", "--namespace=default"]):
        assert may(*what).startswith("no")


def check_discovery(cluster, by_ip):
    """With only its own account's rights, Prometheus finds the pods and names their jobs as the alerts expect."""
    templates = pods("overlays/monitoring")
    for name, ip in {"server": "::1", "run-guided": "127.0.0.1", "grafana": "127.0.0.1"}.items():
        pod, server = pod_of(name, templates[name]), by_ip[ip]
        # There is no node. Each pod is said to run on loopback, where a real server answers for it.
        for port in pod["spec"]["containers"][0]["ports"]:
            port["containerPort"] = split_address(server.address if port["name"] == "grpc" else server.metrics_address)[
                1
            ]
        cluster.apply([pod])
        status = {"status": {"phase": "Running", "podIP": ip, "podIPs": [{"ip": ip}]}}
        cluster.kubectl("patch", "pod", name, "--subresource=status", "--type=merge", "--patch", json.dumps(status))

    token = cluster.kubectl("create", "token", templates["prometheus"]["spec"]["serviceAccountName"]).strip()
    config = scrape_config("overlays/monitoring")
    (discovery,) = config["scrape_configs"][0]["kubernetes_sd_configs"]
    discovery.update(kubeconfig_file=str(cluster.kubeconfig("prometheus", token)), namespaces={"names": ["stepwire"]})
    with Prometheus(cluster.folder, config) as prometheus:

        def found():
            series = prometheus.ask("query", query="up")["result"]
            scraped = sorted((one["metric"]["instance"], one["metric"]["job"], one["value"][1]) for one in series)
            assert scraped == [("run-guided", "stepwire-client", "1"), ("server", "stepwire-server", "1")]

        prometheus.eventually(found, 90)


@pytest.mark.timeout(600)
def test_a_real_api_server_admits_every_overlay_and_prometheus_finds_the_pods(tmp_path, start_server):
    with ExitStack() as stack:
        cluster = Cluster(tmp_path, stack)
        check_admission(cluster)
        check_operator_rights(cluster)
        check_discovery(cluster, {ip: start_server("--host", ip) for ip in ("127.0.0.1", "::1")})
