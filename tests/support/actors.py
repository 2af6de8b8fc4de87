"""Waiting for a learner, reading its metrics, and playing the part of its actors."""

import time
import urllib.request
from dataclasses import replace

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from agent_client.replay.records import Transitions
from agent_client.training.distributed.link import LearnerLink
from agent_client.training.distributed.messages import write_transitions
from env_service.wire.endpoints import ClientAccess
from env_service.wire.v1 import learner_pb2 as pb


def until(condition, seconds=150):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
    return value


def scrape(url):
    with urllib.request.urlopen(url, timeout=30) as response:
        families = text_string_to_metric_families(response.read().decode())
    return {one.name.removeprefix("stepwire_client_"): one.value for family in families for one in family.samples}


def joined(address, timeout=60.0, **access):
    link = LearnerLink(address, ClientAccess(**access), timeout)
    link.join()
    return link


def batch(sequence, steps=10, start=0, **changes):
    """Steps of one CartPole episode, each of which pays `sequence`."""
    transitions = Transitions(
        observations=np.zeros((steps, 4), np.float32),
        actions=np.zeros(steps, np.int64),
        rewards=np.full(steps, float(sequence)),
        next_observations=np.zeros((steps, 4), np.float32),
        terminated=np.zeros(steps, bool),
        truncated=np.zeros(steps, bool),
        episodes=np.full(steps, 7),
        times=np.arange(start, start + steps),
        context={"masks": np.ones((steps, 2), bool)},
        next_context={"masks": np.ones((steps, 2), bool)},
    )
    request = pb.SendBatchRequest(sequence=sequence)
    write_transitions([replace(transitions, **changes)], request.transitions)
    return request
