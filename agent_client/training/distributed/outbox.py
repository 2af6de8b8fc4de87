"""The steps that an actor has played and the learner has not yet accepted."""

import time

from agent_client.agents.interfaces import CollectResult, EpisodeStats, Statistics
from agent_client.replay.records import Transitions
from agent_client.telemetry.metrics import Catalogue
from agent_client.training.columns import columns_of
from agent_client.training.distributed.link import LearnerLink
from agent_client.training.distributed.messages import write_outcome, write_transitions
from env_service.wire.v1 import learner_pb2 as pb


class Outbox:
    def __init__(self, link: LearnerLink, catalogue: Catalogue) -> None:
        self.steps = 0
        self.size = 0
        """In bytes."""
        self.since = time.monotonic()
        """When it was last emptied."""
        self.delivered = 0
        """Steps, in all."""
        self._link = link
        self._catalogue = catalogue
        self._sequence = 1
        self._parts: list[Transitions] = []
        self._outcomes: list[EpisodeStats] = []
        self._reported: Statistics = {}

    def add(self, collected: CollectResult) -> None:
        self._outcomes += collected.outcomes
        if (new := collected.transitions) is not None and len(new):
            self._parts.append(new)
            self.steps += len(new)
            self.size += sum(array.nbytes for array in columns_of(new).values())

    def flush(self, weights_updates: int, statistics: Statistics) -> None:
        """If a signal cuts this short, calling it again sends the same batch under the same number."""
        if not self._parts:
            return
        batch = pb.SendBatchRequest(
            sequence=self._sequence,
            weights_updates=weights_updates,
            outcomes=map(write_outcome, self._outcomes),
            statistics={  # A counter travels as its rise since the last batch.
                key: float(value) - (self._reported.get(key, 0) if self._catalogue[key].kind == "counter" else 0)
                for key, value in statistics.items()
            },
        )
        write_transitions(self._parts, batch.transitions)
        self._link.send_batch(batch)
        self._sequence += 1
        self.delivered += self.steps
        self._parts, self._outcomes, self._reported = [], [], statistics
        self.steps, self.size, self.since = 0, 0, time.monotonic()
