#!/usr/bin/env bash
# Install stepwire as users do, each way in a fresh virtual environment outside the checkout, and use it there:
# the working tree's wheel, without and then with the extra `train`, and the last commit through git.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH "${!STEPWIRE_@}"

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

install() { # ENVIRONMENT REQUIREMENT
    [[ -d $1 ]] || "$root/.venv/bin/python" -m venv "$1"
    "$1/bin/pip" install --quiet --quiet --no-compile --constraint "$root/constraints.txt" "$2"
}

demo() { # ENVIRONMENT
    timeout 600 "$1/bin/agent-client" demo --steps 400 --episodes 2 --run-dir "$1-demo"
    [[ -s $1-demo/report.html && -s $1-demo/demo.gif ]] || fail "the demo left no report or no GIF"
    echo "ok: the demo runs from the $1 install"
}

"$root/.venv/bin/python" -m build --outdir dist "$root" >build.log 2>&1 || fail "$(<build.log)"
wheel=$(echo "$work"/dist/*.whl)

install wheel "$wheel"
timeout 120 wheel/bin/python - <<'PYTHON'
import importlib.util
import subprocess

import gymnasium

import agent_client

assert importlib.util.find_spec("torch") is None, "the base install has torch"
command = ["wheel/bin/env-service", "serve", "--port", "0", "--metrics-port", "0"]
with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
    try:
        address = server.stdout.readline().removeprefix("listening on ").strip()
        with agent_client.make("CartPole-v1", server=address) as remote, gymnasium.make("CartPole-v1") as local:
            assert (remote.reset(seed=0)[0] == local.reset(seed=0)[0]).all()
            assert (remote.step(1)[0] == local.step(1)[0]).all()
    finally:
        server.terminate()
assert server.returncode == 0
PYTHON
echo "ok: the base install serves and steps without torch"

for command in demo "train dqn --env CartPole-v1" "record --env MountainCar-v0 --policy expert --out demos"; do
    read -ra words <<<"$command"
    said=$(timeout 120 wheel/bin/agent-client "${words[@]}" 2>&1) && fail "$command ran without the extra"
    [[ $said == *'pip install'*'[train]'* && $said != *Traceback* ]] || fail "$command said: $said"
done
echo "ok: commands that need the extra name it"

install wheel "${wheel}[train]"
demo wheel
rm -rf wheel

install git "stepwire[train] @ git+file://localhost$root" # pip 23 rejects such a URL if it has no host.
demo git
