"""What the tests of every learner need."""

import sys
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch

from agent_client.cli import main
from agent_client.telemetry.run_log import read_history
from agent_client.training.api import resume, train
from agent_client.training.checkpoint import read_checkpoint


def cli(*arguments):
    """Run `agent-client` in this process and return its exit status. Read what it printed with `capsys`."""
    with mock.patch.object(sys, "argv", ["agent-client", *map(str, arguments)]), pytest.raises(SystemExit) as ended:
        main()
    return ended.value.code


def saved(run_dir, *parts):
    return read_checkpoint(run_dir / "checkpoint.safetensors", parts or None)


def differences(one, other, path=""):
    """The paths at which two states differ by even a bit."""
    if isinstance(one, dict) and isinstance(other, dict) and one.keys() == other.keys():
        return [found for key in one for found in differences(one[key], other[key], f"{path}/{key}")]
    if isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        return [found for i in range(len(one)) for found in differences(one[i], other[i], f"{path}/{i}")]
    if isinstance(one, np.ndarray | torch.Tensor) and type(one) is type(other):
        one, other = ((x.dtype, tuple(x.shape), np.asarray(x).tobytes()) for x in (one, other))
    return [] if type(one) is type(other) and one == other else [path]


def assert_resumes_exactly(settings, tmp_path, stop=None):
    """Stopping at step `stop` (half way, if left out) and resuming gives the very state of an unbroken run."""
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    train(replace(settings, run_dir=whole))
    train(replace(settings, run_dir=parts, steps=stop or settings.steps // 2))
    halfway = saved(parts, "policy")
    resume(parts, settings.steps)
    assert differences(halfway, saved(whole, "policy")), "nothing was learned after the stop, so this shows nothing"
    assert differences(saved(whole, "policy", "learner"), saved(parts, "policy", "learner")) == []
    assert read_history(whole).of_kind("episode") == read_history(parts).of_kind("episode")
