import json
import subprocess
import sys

from tests.conftest import ROOT


def test_one_fault_of_each_kind_costs_no_step_and_no_episode(tmp_path):
    line = [sys.executable, ROOT / "benchmarks/chaos.py", "--clients", "8", "--faults", "6", "--json", tmp_path / "out"]
    done = subprocess.run(line, capture_output=True, text=True, timeout=230)
    assert done.returncode == 0, done.stdout + done.stderr
    results = json.loads((tmp_path / "out").read_text())
    assert (results["wrong_steps"], results["lost_episodes"], results["errors"]) == (0, 0, 0)
    assert results["episodes"] > 0
    assert len(results["pauses"]) == 7
    assert all(row["faults"] and row["steps_hit"] for row in results["pauses"].values())
