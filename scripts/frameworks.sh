#!/usr/bin/env bash
# Install RLlib, TorchRL and Tianshou beside stepwire in .venv-frameworks, and run tests/frameworks there.
# RLlib pins an older Gymnasium than the other tests use. Any arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
venv=.venv-frameworks
constraints=tests/frameworks/constraints.txt
# Compiling only what is imported, and only once, is minutes faster than compiling all of it, or every time.
unset PYTHONDONTWRITEBYTECODE

if [[ ! $venv/stamp -nt $constraints || ! $venv/stamp -nt pyproject.toml ]]; then
    "${PYTHON:-python3}" -m venv --clear $venv
    $venv/bin/python -m pip install --quiet --quiet --no-compile --constraint $constraints --editable . \
        'ray[rllib]' tianshou torch torchrl hypothesis psutil pytest pytest-timeout trustme
    touch $venv/stamp
fi
exec $venv/bin/python -m pytest tests/frameworks "$@"
