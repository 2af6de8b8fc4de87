"""The protocol, spoken by hand to a real learner."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import torch
import trustme
from grpc_health.v1 import health_pb2, health_pb2_grpc

from agent_client.errors import AccessDenied, ProtocolError, ServerUnavailable, StepwireError
from agent_client.remote.connection import Connection
from agent_client.training.distributed import exchange, service
from agent_client.training.distributed.link import LearnerLink, RunFinished
from agent_client.training.distributed.messages import SERVICE, read_state
from agent_client.training.distributed.settings import Listen
from env_service.wire.endpoints import ClientAccess, split_address
from env_service.wire.v1 import learner_pb2 as pb
from tests.support.actors import batch, joined, scrape, until
from tests.support.runs import differences, saved


@pytest.fixture(autouse=True)
def short_holds(monkeypatch):
    monkeypatch.setattr(service, "HOLD_SECONDS", 0.1)


def same_port(learner):
    return Listen(port=split_address(learner.address)[1])


def stored(learner):
    return saved(learner.settings.run_dir, "learner")["learner"]["replay"]["store"]["columns"]


def test_a_resent_batch_counts_once_whether_it_is_queued_or_stored(start_learner):
    learner = start_learner(going=False, synchronous=True, metrics_port=0)
    link = joined(learner.address)
    for sequence in (1, 1, 2, 1):
        link.send_batch(batch(sequence))
    learner.going.set()
    link.fetch_weights(None)
    link.send_batch(batch(2))
    assert link.fetch_weights(None).standing.steps == 20
    until(lambda: scrape(learner.metrics_url)["duplicate_batches_total"] == 3)


def test_a_checkpoint_knows_which_batches_it_holds(start_learner):
    first = start_learner(synchronous=True)
    link = joined(first.address)
    link.send_batch(batch(1))
    link.fetch_weights(None)
    first.stop()

    start_learner(same_port(first))
    link.send_batch(batch(1))
    link.send_batch(batch(2))
    assert link.fetch_weights(None).standing.steps == 20


def test_weights_of_a_lost_future_are_replaced_though_their_count_is_the_same(start_learner):
    first = start_learner(synchronous=True, learning_starts=0)
    checkpoint = first.settings.run_dir / "checkpoint.safetensors"
    at_the_start = checkpoint.read_bytes()
    link = joined(first.address)
    link.send_batch(batch(1))
    old = link.fetch_weights(None).version
    first.stop()
    checkpoint.write_bytes(at_the_start)  # As if it had been killed.

    start_learner(same_port(first))
    link.send_batch(batch(1, rewards=np.full(10, -1.0)))
    fetched = link.fetch_weights(old)
    assert (fetched.standing.steps, fetched.version.updates) == (10, old.updates)
    assert fetched.HasField("weights")


def test_a_slow_learner_pushes_back_and_loses_nothing(start_learner):
    learner = start_learner(going=False, queue_size=20, synchronous=True, metrics_port=0)
    link = joined(learner.address, timeout=0.6)
    link.send_batch(batch(1))
    link.send_batch(batch(2))
    with pytest.raises(ServerUnavailable, match=r"after 0.6 s: it answers, but makes no progress"):
        link.send_batch(batch(3))
    link.timeout = 60
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(link.send_batch, batch(3))
        learner.going.set()
        sending.result(60)
    link.fetch_weights(None)
    until(lambda: scrape(learner.metrics_url)["push_back_seconds_total"] >= 0.1)
    learner.stop()
    rewards = stored(learner)["reward"]
    assert rewards[rewards > 0].tolist() == [1] * 10 + [2] * 10 + [3] * 10


def test_the_queue_is_bounded_in_bytes_too(start_learner, monkeypatch):
    monkeypatch.setattr(exchange, "MAX_QUEUE_BYTES", 100)
    link = joined(start_learner(going=False).address, timeout=0.3)
    link.send_batch(batch(1))
    with pytest.raises(ServerUnavailable, match="makes no progress"):
        link.send_batch(batch(2))


def test_queue_depth_and_staleness_are_exported(start_learner):
    learner = start_learner(going=False, metrics_port=0, learning_starts=0, train_freq=10, steps=40)
    link = joined(learner.address)
    for sequence in range(1, 8):
        link.send_batch(batch(sequence))
    learner.going.set()
    # The run ends after four batches, which were stored 0, 1, 2 and 3 updates after their weights.
    metrics = until(lambda: (now := scrape(learner.metrics_url))["steps_total"] == 40 and now)
    assert [metrics[key] for key in ("queue_depth", "weight_staleness", "weights_version", "actors")] == [30, 1.5, 3, 1]
    with pytest.raises(RunFinished):
        until(lambda: not link.fetch_weights(None))
    link.close()
    assert learner.result.result(60).steps == 40


def test_weights_are_encoded_only_when_asked_for_and_once_for_all_actors(start_learner, monkeypatch):
    learner = start_learner(synchronous=True, learning_starts=0)
    encoded, encode = [], exchange.write_state
    monkeypatch.setattr(exchange, "write_state", lambda *given: encoded.append(given) or encode(*given))
    link, other = joined(learner.address), joined(learner.address)
    for sequence in range(1, 6):
        link.send_batch(batch(sequence))
    assert link.fetch_weights(None).version == other.fetch_weights(None).version
    assert len(encoded) == 1


def test_weights_that_are_encoded_late_are_those_of_their_own_time():
    state = {"layers": [torch.zeros(2)], "scale": np.ones(2)}
    weights = exchange.Weights(0, state)
    state["layers"][0] += 1
    state["scale"] += 1
    sent = read_state(weights.encode()[1], "weights")
    assert differences(sent, {"layers": [torch.zeros(2)], "scale": np.ones(2)}) == []


@pytest.mark.parametrize("schedule", ["step", "episode"])
def test_a_synchronous_fetch_waits_for_the_updates_that_were_earned(start_learner, schedule):
    learner = start_learner(synchronous=True, learning_starts=0, train_freq=2, schedule=schedule)
    link = joined(learner.address)
    for sequence in (1, 2, 3):
        link.send_batch(batch(sequence, steps=20))
    fetched = link.fetch_weights(None)
    assert fetched.version.updates == 30
    assert not link.fetch_weights(fetched.version).HasField("weights")
    learner.stop()
    final = dict(saved(learner.settings.run_dir, "policy")["policy"]["weights"])
    assert differences(read_state(fetched.weights, "weights"), final) == []


@pytest.mark.parametrize("synchronous", [False, True])
def test_only_a_synchronous_actor_waits_and_only_for_its_own_batches(start_learner, synchronous):
    learner = start_learner(synchronous=synchronous)
    sender, other = joined(learner.address), joined(learner.address)
    sender.fetch_weights(None)
    learner.going.clear()
    sender.send_batch(batch(1))
    sender.send_batch(batch(2))  # The loop may take one more before it stands still, but not two.
    assert other.fetch_weights(None).version.updates == 0
    sender.timeout = 0.3
    if synchronous:
        with pytest.raises(ServerUnavailable, match="makes no progress"):
            sender.fetch_weights(None)
    else:
        assert sender.fetch_weights(None).version.updates == 0


def test_episodes_of_two_actors_are_never_chained(start_learner):
    learner = start_learner(synchronous=True)
    one, other = joined(learner.address), joined(learner.address)
    one.send_batch(batch(1, steps=2))
    other.send_batch(batch(1, steps=2, start=2))
    one.send_batch(batch(2, steps=2, start=2))
    one.fetch_weights(None)
    learner.stop()
    assert stored(learner)["next"].tolist() == [1, 2, 6, 4, 5, 5, 7, 7]


def damaged(change):
    request = batch(1)
    change(request)
    return request


FAULTY = [
    (batch(0), "sequence starts at 1"),
    (batch(1, steps=0), "at least one step"),
    (batch(1, observations=np.zeros((10, 5), np.float32)), r"must be float32 \(10, 4\), not float32 \(10, 5\)"),
    (batch(1, observations=np.zeros((10, 4))), "not float64"),
    (batch(1, rewards=np.zeros(9)), r"rewards must be float64 \(10,\)"),
    (batch(1, rewards=np.full(10, np.nan)), "rewards are not all finite"),
    (batch(1, rewards=np.full(10, 1e300)), "rewards are not all finite"),
    (batch(1, next_observations=np.full((10, 4), np.inf, np.float32)), "next_observations are not all finite"),
    (batch(1, actions=np.full(10, 2)), "actions must be from 0 to 1"),
    (batch(1, actions=np.full(10, -1)), "actions must be from 0 to 1"),
    (batch(1, episodes=np.full(10, -1)), "episodes must be from 0"),
    (batch(1, extras={"potentials": np.zeros((10, 2))}), "'extras.potentials', which this run does not keep"),
    (damaged(lambda request: request.transitions.ClearField("times")), "has no times"),
    (damaged(lambda request: setattr(request.transitions.rewards, "data", b"cut")), "needs 80 bytes"),
    (damaged(lambda request: request.outcomes.add(total_reward=np.inf)), "return is not finite"),
    (damaged(lambda request: request.outcomes.extend([pb.Outcome()] * 11)), "cannot end 11 episodes"),
    (damaged(lambda request: request.statistics.update(exploration=np.nan)), "statistic is not finite"),
    (damaged(lambda request: request.outcomes.add(notes=" " * 2**21)), "limit of 1 MiB"),
    *(
        (damaged(lambda request, notes=notes: request.outcomes.add(notes=notes)), "must be a JSON object")
        for notes in ("{", "[]", '{"step": "x"}', '{"a": NaN}', '{"a":' * 500 + "1" + "}" * 500, "[" * 100_000)
    ),
]


def test_a_faulty_batch_is_refused_with_its_cause_and_the_run_goes_on(start_learner):
    learner = start_learner(synchronous=True, metrics_port=0)
    link = joined(learner.address)
    for request, cause in FAULTY:
        with pytest.raises(ProtocolError, match=cause):
            link.send_batch(request)
    link.send_batch(damaged(lambda request: request.statistics.update(loss=5, nonsense=1, recoveries=2)))
    assert link.fetch_weights(None).standing.steps == 10
    metrics = until(lambda: (now := scrape(learner.metrics_url))["steps_total"] == 10 and now)
    assert (metrics["refused_batches_total"], metrics["recoveries_total"]) == (len(FAULTY), 2)
    assert "loss" not in metrics


def test_a_malformed_request_is_refused(start_learner):
    address = start_learner().address
    with pytest.raises(ProtocolError, match="An actor_id is 1 to 64"):
        LearnerLink(address, ClientAccess(), 60, name="two\nlines").join()
    with grpc.insecure_channel(address) as channel, pytest.raises(grpc.RpcError) as refusal:
        channel.unary_unary(f"/{SERVICE}/SendBatch")(b"\xff\xff", timeout=60)
    assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_an_actor_does_not_feed_another_run_at_the_same_address(start_learner):
    first = start_learner()
    link = joined(first.address)
    first.stop()
    shutil.rmtree(first.settings.run_dir)
    start_learner(same_port(first))
    with pytest.raises(ProtocolError, match="another run"):
        link.send_batch(batch(1))


def test_actors_past_the_limit_wait_for_one_to_leave_or_fall_silent(start_learner, monkeypatch):
    monkeypatch.setattr(exchange, "MAX_ACTORS", 1)
    address = start_learner().address
    first = joined(address)
    with pytest.raises(ServerUnavailable, match="limit of 1 actors"):
        joined(address, timeout=0.1)
    first.close()
    joined(address, timeout=5)
    monkeypatch.setattr(exchange, "SILENCE_SECONDS", 0.2)
    assert joined(address).caller.run_id == first.caller.run_id


def test_a_learner_without_actors_saves_and_gives_up(start_learner):
    learner = start_learner(Listen(port=0, idle_timeout=0.3), going=False)
    joined(learner.address).send_batch(batch(1))
    learner.going.set()
    with pytest.raises(StepwireError, match=r"No actor has sent a batch for 0.3 s"):
        learner.result.result(60)
    assert saved(learner.settings.run_dir, "progress")["progress"]["steps"] == 10


def test_the_learner_asks_for_its_own_token_but_not_of_health_checks(start_learner, tmp_path):
    (right := tmp_path / "right").write_text("open-sesame\n")
    (wrong := tmp_path / "wrong").write_text("open-barley\n")
    address = start_learner(connection=Connection(token_file=right)).address
    for token_file in (None, wrong):
        with pytest.raises(AccessDenied, match="token is missing or wrong"):
            joined(address, token_file=token_file)
    assert joined(address, token_file=right).fetch_weights(None).HasField("weights")
    with grpc.insecure_channel(address) as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=SERVICE), timeout=60)
    assert answer.status == answer.SERVING


def test_mutual_tls(start_learner, tmp_path):
    authority, ca, stranger, pem = trustme.CA(), tmp_path / "ca.pem", tmp_path / "stranger.pem", tmp_path / "both.pem"
    authority.cert_pem.write_to_path(ca)
    trustme.CA().cert_pem.write_to_path(stranger)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    address = start_learner(Listen(port=0, tls_cert=pem, tls_key=pem, client_ca=ca)).address
    assert joined(address, tls_ca=ca, tls_cert=pem, tls_key=pem).fetch_weights(None).HasField("weights")
    with pytest.raises(AccessDenied, match="TLS"):
        joined(address, tls_ca=stranger, tls_cert=pem, tls_key=pem)
    for without_certificate in ({"tls_ca": ca}, {}):
        with pytest.raises((AccessDenied, ServerUnavailable)):
            joined(address, timeout=0.1, **without_certificate)
