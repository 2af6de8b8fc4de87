"""Neighbours with like infos share one entry on the wire. That must not show."""

import numpy as np
import pytest
from gymnasium.vector import VectorEnv
from hypothesis import given
from hypothesis import strategies as st

from agent_client.remote.vector import RemoteVectorEnv
from env_service.host.infos import InfoWriter
from env_service.host.results import ResultWriter
from env_service.wire.tensors import Budget
from env_service.wire.v1 import environment_pb2 as pb
from tests.support.exact_equality import assert_same

NUMBERS = [1, 2, 0.5, 1.5, True, np.True_, np.float32(0.25), np.int8(3), np.float64(2.5)]


def send(infos):
    response = pb.StepResponse()
    writer = InfoWriter(response.slot_infos, ResultWriter(False, pytest.fail), runs=True)
    for slot, info in enumerate(infos):
        if info:
            writer.add(slot, info)
    writer.finish()
    return response


@given(
    st.lists(st.tuples(st.dictionaries(st.sampled_from("ab"), st.sampled_from(NUMBERS)), st.integers(1, 3)), min_size=1)
)
def test_any_mix_of_numbers_batches_as_gymnasium_batches_it(runs):
    infos = [info for info, length in runs for _ in range(length)]
    oracle, client, expected = VectorEnv(), object.__new__(RemoteVectorEnv), {}
    oracle.num_envs = client.num_envs = len(infos)
    for slot, info in enumerate(infos):
        oracle._add_info(expected, info, slot)
    assert_same(client._read_infos(send(infos), slice(0, len(infos)), {}, Budget()), expected)


def test_only_like_numbers_share_an_entry():
    infos = [{"x": 1.0}, {"x": 2.0}, {"x": 3.0}, {"x": 4}, {"x": 1 << 70}, {"x": "a"}, {"x": "b"}]
    assert [entry.slot for entry in send(infos).slot_infos] == [0, 3, 4, 5, 6]
