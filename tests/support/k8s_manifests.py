"""The objects that Kustomize makes of k8s/."""

import os
import tempfile
from functools import cache
from pathlib import Path

import yaml

from tests.support.processes import ROOT, output_of

K8S = ROOT / "k8s"
BUILDS = ["base", *(f"overlays/{path.name}" for path in sorted((K8S / "overlays").iterdir())), "everything"]


@cache
def rendered(build):
    """`everything` has all the components together, in an overlay such as a user would write."""
    if build != "everything":
        return output_of("kubectl", "kustomize", K8S / build)
    with tempfile.TemporaryDirectory() as folder:
        k8s = os.path.relpath(K8S, Path(folder).resolve())
        components = [f"{k8s}/components/{name}" for name in ("actors", "game", "monitoring", "tls")]
        overlay = {"namespace": "stepwire", "resources": [f"{k8s}/base"], "components": components}
        (Path(folder) / "kustomization.yaml").write_text(yaml.safe_dump(overlay))
        return output_of("kubectl", "kustomize", folder)


@cache
def _loaded(build):
    return list(yaml.safe_load_all(rendered(build)))


def objects(build, *kinds):
    return {item["metadata"]["name"]: item for item in _loaded(build) if item["kind"] in kinds}


def pods(build):
    """Pod templates, by their workloads' names."""
    return {name: item["spec"]["template"] for name, item in objects(build, "Deployment", "Job").items()}


def scrape_config(build):
    maps = objects(build, "ConfigMap").values()
    return next(yaml.safe_load(item["data"]["prometheus.yml"]) for item in maps if "prometheus.yml" in item["data"])
