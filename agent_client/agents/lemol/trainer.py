"""Training the opponent model on the archive, one chunk to an update."""

from collections.abc import Sequence

import numpy as np

from agent_client.agents.lemol.archive import Trajectory
from agent_client.agents.lemol.chunks import Carry, Chunk, forecast_logits, recall
from agent_client.agents.lemol.losses import cross_entropy, draw_triplets, triplet_loss, triplet_weight
from agent_client.agents.lemol.model import OpponentModel
from agent_client.agents.lemol.settings import LemolSettings
from agent_client.agents.optimiser import Adam
from agent_client.saving import Stateful


class ModelTrainer(Stateful):
    """It can be saved between any two chunks, because a large archive takes minutes."""

    saved = ("_optimiser", "_draws", "_chunk", "_carry")

    def __init__(self, settings: LemolSettings, model: OpponentModel, rng: np.random.Generator) -> None:
        self._settings = settings
        self._model = model
        self._rng = rng  # Its owner saves it.
        self._optimiser = Adam([part for part in model.parameters() if part.numel()], settings.model_lr)
        self._chunks = -(-settings.modelled_episodes // settings.chunk_episodes)  # The short tail counts.
        self._draws: list[list[int]] = []
        self._chunk = 0
        self._carry: Carry | None = None

    @property
    def remaining(self) -> int:
        """Updates that are planned and not yet made."""
        return len(self._draws) * self._chunks - self._chunk

    def plan(self, archived: int) -> None:
        """Draw the batches of every pass over an archive of so many trajectories."""
        size = self._settings.model_batch_size
        for _ in range(self._settings.passes):
            if self._settings.replacement:
                order = self._rng.integers(archived, size=-(-archived // size) * size)
            else:
                order = self._rng.permutation(archived)
            self._draws += [order[start : start + size].tolist() for start in range(0, archived, size)]

    def update(self, archive: Sequence[Trajectory]) -> dict[str, float]:
        settings, model, device = self._settings, self._model, self._model.first_memory.device
        size = settings.chunk_episodes
        chunk = Chunk.cut([archive[index] for index in self._draws[0]], self._chunk * size, size, device)
        recalled, states, carry = recall(
            model, chunk, self._carry and Carry(*(part.to(device) for part in self._carry))
        )
        logits = forecast_logits(model, chunk, recalled)
        loss = cross_entropy(logits, chunk.events[..., model.theirs], chunk.mask, hard=settings.hard_targets)
        statistics = {"opponent_model_loss": loss.item()}

        count, episodes, _ = chunk.mask.shape
        if settings.triplet and model.remembers and episodes >= settings.triplet_far + settings.triplet_near:
            triplets = draw_triplets(count, episodes, settings.triplet_near, settings.triplet_far, self._rng)
            triplet = triplet_loss(states[..., : model.h_size], triplets)
            loss = loss + triplet_weight(settings.triplet_weight, settings.triplet_decay, self._chunk) * triplet
            statistics["triplet_loss"] = triplet.item()
        self._optimiser.minimise(loss)

        self._chunk, self._carry = self._chunk + 1, carry
        if self._chunk == self._chunks:
            self._draws, self._chunk, self._carry = self._draws[1:], 0, None
        return statistics
