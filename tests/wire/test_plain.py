import collections
import copy
import dataclasses
import enum
import types

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given

from env_service.host.checksum import fold, fold_step
from env_service.host.results import MAX_WARNINGS, ResultWriter
from env_service.wire.errors import EncodeError, ProtocolError
from env_service.wire.plain import to_plain
from env_service.wire.v1 import value_pb2 as pb
from env_service.wire.values import decode_value, encode_value, parse
from tests.envs.research_style import Place, Score, Stage, rich_info
from tests.support import strategies
from tests.support.exact_equality import assert_same

Colour = enum.Enum("Colour", {"RED": "red", "ONE": 1})


def subclass(base):
    return type("Sub", (base,), {"__repr__": object.__repr__})


def as_info(value):
    """What a client gets, and the warnings."""
    results, out = ResultWriter(False, pytest.fail), pb.Value()
    results.put_info(value, out)
    return decode_value(parse(pb.Value, out.SerializeToString())), results.warnings


@given(strategies.values)
def test_what_can_be_sent_as_it_is_stays_as_it_is(value):
    assert_same(to_plain(value), value)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (Stage.EARLY, 1),
        ({Colour.RED: {Colour.ONE}}, {"red": {1}}),
        (subclass(dict)(a=1), {"a": 1}),
        (types.MappingProxyType({"a": 1}), {"a": 1}),
        (collections.defaultdict(lambda: 3, a=1), {"a": 1}),
        (collections.Counter("aa"), collections.defaultdict(int, a=2)),
        (subclass(list)([1]), [1]),
        (subclass(float)(0.5), 0.5),
        (subclass(str)("a"), "a"),
        (subclass(np.float32)(2), np.float32(2)),
        (np.ones(2, np.int8).view(subclass(np.ndarray)), np.ones(2, np.int8)),
        (np.array([Stage.EARLY, None]), np.array([1, None])),
        (torch.ones(2, requires_grad=True), np.ones(2, np.float32)),
        (torch.ones(2, dtype=torch.bfloat16), np.ones(2, np.float32)),
        (spaces.Dict(a=spaces.Box(0, 1)), spaces.Dict(a=spaces.Box(0, 1))),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_class_arrives_as_its_data(value, expected):
    arrived, warnings = as_info(value)
    assert_same(arrived, expected)
    assert not warnings


def test_fields_arrive_by_name_and_can_be_copied_and_sent_on():
    bag = dataclasses.make_dataclass("Bag", ["items", "keys"])([Place(1, 2)], 3)
    arrived, _ = as_info({Place(0, 1): bag, "recent": collections.deque([1], 2)})
    for each in (arrived, copy.deepcopy(arrived), as_info(arrived)[0]):
        assert each[0, 1] == {"items": [(1, 2)], "keys": 3}
        assert (each[0, 1].items[0].y, each[0, 1]["keys"], each["recent"].maxlen) == (2, 3, 2)


def test_a_client_that_knows_no_python_types_gets_containers():
    def forget(message):
        message.ClearField("python_type")
        for entry in message.dict.entries:
            forget(entry.value)
        return message

    info = decode_value(forget(encode_value(to_plain(rich_info(1), on_unsendable=lambda *_: None))))
    assert_same([info[key] for key in ("score", "place", "recent")], [{"hits": 1}, (1, 2), [1]])


def test_a_peer_cannot_set_special_attributes():
    message = encode_value({"__deepcopy__": 1})
    message.python_type.record = True
    with pytest.raises(ProtocolError, match="underscores"):
        decode_value(message)


class Hostile(dict):
    def items(self):
        raise RuntimeError


@pytest.mark.parametrize("value", [object(), print, "\ud800", np.zeros(1, "f4,f4"), Hostile(), Score], ids=type)
def test_the_rest_is_a_placeholder_in_an_info_and_refused_elsewhere(value):
    arrived, (warning,) = as_info({"fine": 1, "deep": [0, Score(value), Score(value)]})
    assert arrived["fine"] == 1
    assert arrived["deep"][2].hits.startswith("<unsendable ")
    assert warning.startswith("info['deep'][1].hits cannot be sent")
    with pytest.raises(EncodeError, match=r"^observation\.hits cannot be sent"):
        to_plain(Score(value), "observation")


def test_keys_that_become_equal_lose_no_value():
    arrived, warnings = as_info({Stage.EARLY: "a", Colour.ONE: "b"})
    assert (list(arrived.values()), len(warnings)) == (["a", "b"], 1)


def test_cycles_and_depth_are_cut():
    crowd = [types.SimpleNamespace(number=number) for number in range(20)]
    for each in crowd:
        each.others = list(crowd)
    deep = 0
    for _ in range(5000):
        deep = [deep]
    arrived, warnings = as_info({"deep": deep, "crowd": crowd, "twice": [shared := [1], shared]})
    assert arrived["crowd"][0].others[1].number == 1
    assert arrived["twice"] == [[1], [1]]
    assert "depth limit" in warnings[0]
    assert "cycle" in warnings[1]
    assert fold({"deep": deep, "crowd": crowd}, 0) != fold({"deep": deep, "crowd": crowd[1:]}, 0)


def test_warnings_are_bounded():
    assert len(as_info({f"key {number}": object() for number in range(1000)})[1]) == MAX_WARNINGS + 1


@pytest.mark.parametrize(
    "make",
    [
        Score,
        rich_info,
        spaces.Discrete,
        lambda n: collections.deque([n]),
        lambda n: subclass(str)(n),
        lambda n: torch.full((2,), n),
        lambda n: enum.Enum("Kind", {"A": n}).A,
        lambda n: np.array([(n, object())], "i4,O"),
    ],
)
def test_the_checksum_covers_content_and_not_addresses(make):
    first, second = make(1), make(1)
    assert fold(first, 0) == fold(second, 0) != fold(make(2), 0)


def test_the_checksum_ignores_the_seconds_that_an_episode_took():
    def last_step(total, seconds):
        return fold_step((0, 1.0, True, False, {"episode": {"r": total, "l": 3, "t": seconds}}), 0)

    assert last_step(1.0, 0.1) == last_step(1.0, 0.2) != last_step(2.0, 0.1)
