"""Each check fails on a server with the fault that it is for, and says what is wrong."""

import numpy as np
import pytest
from grpc_health.v1.health import HealthServicer

from env_service.conformance.settings import Check
from env_service.conformance.suite import find_subject, run_all, run_one
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.values import decode_value, encode_value
from tests.support.broken_servers import tampered


def before(kind, change):
    """Changes each request of one kind."""

    def fault(request, ask):
        if request.HasField(kind):
            change(getattr(request, kind))
        return ask(request)

    return fault


def after(field, change):
    """Changes one field of each response that has it."""

    def fault(request, ask):
        response = ask(request)
        if response.HasField(field):
            change(getattr(response, field))
        return response

    return fault


def recode(field, change):
    return lambda result: getattr(result, field).CopyFrom(encode_value(change(decode_value(getattr(result, field)))))


def clear(field):
    return lambda message: message.ClearField(field)


def assign(field, value):
    return lambda message: setattr(message, field, value)


def honest(request, ask):
    return ask(request)


def plays_a_default(request, ask):
    return ask(pb.SessionRequest(step=pb.StepRequest(action=encode_value(0))))


def clips_actions(request, ask):
    response = ask(request)
    return plays_a_default(request, ask) if response.error.code == pb.ERROR_CODE_INVALID_ARGUMENT else response


def steps_while_refusing(request, ask):
    response = ask(request)
    if response.HasField("error"):
        plays_a_default(request, ask)
    return response


def hangs_up_on_errors(request, ask):
    response = ask(request)
    if response.HasField("error"):
        raise ConnectionError
    return response


def shares_one_game():
    opened = []

    def fault(request, ask):
        if request.HasField("open"):
            opened.append(ask)
            return ask(request)
        return opened[0](request)

    return fault


def forgets_final_observations(step):
    for entry in step.slot_infos:
        entry.ClearField("final_observation")


def constant_checksums(request, ask):
    response = ask(request)
    for field in ("progress", "restore"):
        if response.HasField(field):
            getattr(response, field).checksums[:] = [1]
    return response


def forgets_the_generator():
    """Brings back the game, and so the checksums, but not what its next episodes are drawn from."""
    restored = []

    def fault(request, ask):
        if request.HasField("restore"):
            restored.append(ask)
        if request.HasField("reset") and ask in restored:
            request.reset.seeds.append(encode_value(0))
        return ask(request)

    return fault


def compresses_unasked(request, ask):
    response = ask(request)
    if response.HasField("reset"):
        encode_value({"map": np.zeros(5000)}, response.reset.info, compress=True)
    return response


def mutes_steps(request, ask):
    return None if request.HasField("step") else ask(request)


FAULTS = {
    "no action space": ("open", after("open", clear("action_space")), "space is missing"),
    "float64 for float32": ("episodes", after("step", recode("observation", np.float64)), "dtype float64"),
    "short tensor": ("episodes", after("reset", lambda r: r.observation.tensor.shape.append(2)), "needs 32 bytes"),
    "no reward": ("episodes", after("step", clear("reward")), "the reward None"),
    "numbers for flags": ("episodes", after("step", recode("truncated", int)), "booleans, but one is 0"),
    "ignores seeds": ("seeds", before("reset", clear("seeds")), "same seed and actions gave other results"),
    "one game for all": ("independence", shares_one_game(), "another session changed"),
    "wrong response": ("order", lambda r, ask: ask(r) if r.HasField("open") else pb.SessionResponse(), "with `None`"),
    "opens any id": ("first-request", before("open", assign("env_id", "CartPole-v1")), "unknown id got no error"),
    "wrong code": ("reset-first", after("error", assign("code", 1)), "ENVIRONMENT, not ERROR_CODE_RESET_NEEDED"),
    "clips actions": ("bad-actions", clips_actions, "got no error"),
    "steps while refusing": ("bad-actions", steps_while_refusing, "a refused request changed the episode"),
    "status for an error": ("bad-requests", hangs_up_on_errors, "broke"),
    "compresses unasked": ("episodes", compresses_unasked, "without `accept_lz4`"),
    "no frames": ("render", after("render", clear("frames")), "0 frames"),
    "float32 rewards": ("vector-next-step", after("step", recode("reward", np.float32)), "`reward` is"),
    "no final observation": ("vector-same-step", after("step", forgets_final_observations), "`slot_infos` is"),
    "ignores the mask": ("vector-disabled", before("reset", clear("mask")), "`observation` is"),
    "one reward for a batch": ("batched", after("step", recode("reward", np.sum)), "`reward` has the shape ()"),
    "no marks": ("replay", after("progress", clear("marks")), "a reset made no mark"),
    "skips the log": ("replay", before("restore", clear("log")), "another checksum"),
    "forgets the generator": ("replay", forgets_the_generator(), "went on differently"),
    "constant checksums": ("wrong-replay", constant_checksums, "gave the checksum of the whole episode"),
}


def subject_at(address, **settings):
    return find_subject(Check(address=address, env="CartPole-v1", **{"steps": 40, "idle": 0} | settings))


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_fails_its_check(server, fault):
    name, tamper, reason = FAULTS[fault]
    with tampered(server, tamper) as address:
        outcome = run_one(subject_at(address), name)
    assert outcome.status == "failed"
    assert reason in outcome.reason


def test_standing_in_between_is_not_itself_a_fault(server):
    with tampered(server, honest) as address:
        outcomes = {outcome.name: outcome.status for outcome in run_all(subject_at(address))}
    assert {outcomes[name] for name, _, _ in FAULTS.values()} == {"passed"}


def test_an_unhealthy_server_fails(server):
    health = HealthServicer()
    health.enter_graceful_shutdown()
    with tampered(server, honest, health=health) as address:
        assert run_one(subject_at(address), "health").status == "failed"


def test_a_silent_server_costs_one_timeout(server):
    with tampered(server, mutes_steps) as address:
        assert run_one(subject_at(address), "open").status == "passed"  # a worker's start is slow, so it comes first
        _, episodes, *rest = run_all(subject_at(address, timeout=5))
    assert (episodes.status, episodes.reason) == ("failed", f"{address} did not answer within 5 s")
    assert {(outcome.status, outcome.reason) for outcome in rest} == {("skipped", "`episodes` failed")}


def test_a_server_with_grpcs_default_ping_policy_loses_an_idle_session(server):
    with tampered(server, honest, allow_pings=False) as address:
        outcome = run_one(subject_at(address, idle=Check.idle), "idle")
    assert outcome.status == "failed"
    assert "pings" in outcome.reason
