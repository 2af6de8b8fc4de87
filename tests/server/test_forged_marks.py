"""A mark comes from a client. It may put plain data where the environment has some, and nothing else."""

import json

import numpy as np
import pytest

from env_service.conformance.player import Subject
from env_service.conformance.probe import step_request
from env_service.conformance.settings import Check
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.v1.value_pb2 import Value
from env_service.wire.values import decode_value, encode_value, parse

AS_MADE = ("meadow", 0, "None", "Ghost", False)


@pytest.fixture
def forge(server):
    """Restores a true mark with other attributes and more nodes, and gives what the environment then holds."""
    subject = Subject(Check(address=server, env="carry/Named-v0"), [pb.FORM_SINGLE])
    with subject.open() as player:
        player.reset(seed=0)
        state = player.probe.history[-1][1].marks[0].state

    def restore(attributes, nodes=None):
        mark = decode_value(parse(Value, state[1:]))
        table = json.loads(mark["before"][0].tobytes()) | (nodes or {})
        table["Named"][3] |= attributes
        mark["before"] = np.frombuffer(json.dumps(table).encode(), np.uint8), mark["before"][1]
        origin = pb.Origin(state=state[:1] + encode_value(mark).SerializeToString())
        with subject.open() as player:
            player.probe.ask(pb.SessionRequest(restore=pb.RestoreRequest(origins=[origin])))
            view = player.probe.ask(pb.SessionRequest(call=pb.CallRequest(name="view"))).call.results[0]
            player.probe.ask(step_request(0))
        return decode_value(view)

    return restore


def test_plain_data_is_taken(forge):
    nodes = {"x": ["list", "builtins.list", [1, 2], {}]}
    assert forge({"level": "cave", "ticks": 5, "spare": ["@", "x"]}, nodes) == ("cave", 5, "[1, 2]", "Ghost", False)


@pytest.mark.parametrize("text", ["/etc/hostname", "../levels", "os.system", "module:Name"])
def test_text_that_no_argument_may_hold_is_not_taken(forge, text):
    nodes = {"x": ["list", "builtins.list", [text], {}]}
    assert forge({"level": text, "spare": ["b", text.encode().hex()]}) == AS_MADE
    assert forge({"level": ["(", "builtins.tuple", [text]]}) == AS_MADE
    assert text not in forge({"spare": ["@", "x"]}, nodes)[2]


@pytest.mark.parametrize("kind", ["object", "native", "dict", "list", "opaque"])
def test_no_object_is_made_of_a_class_that_the_mark_names(forge, kind):
    nodes = {"x": [kind, "subprocess.Popen", [None], {}]}
    assert forge({"spare": ["@", "x"], "helper": ["@", "x"]}, nodes) == AS_MADE


@pytest.mark.parametrize(
    "attributes",
    [
        {"stranger": 1},
        {"view": 1, "step": None, "__class__": 1},
        {"spare": ["t", "os.system"]},
        {"spare": ["e", "signal.Signals", "SIGKILL"]},
        {"spare": ["(", "os.stat_result", [0] * 10]},
        {"spare": ["#", "O", "00" * 8]},
    ],
)
def test_no_new_name_method_or_class_gets_in(forge, attributes):
    assert forge(attributes) == AS_MADE
