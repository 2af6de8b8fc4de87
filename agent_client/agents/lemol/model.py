"""The opponent model. An event is [b; o; a; r; episode ended], where only b, an action, is the opponent's."""

import torch
from torch import Tensor, nn

from agent_client.agents.lemol.habits import Habits
from agent_client.agents.lemol.settings import LemolSettings
from agent_client.agents.networks import mlp

_SPAN = 32  # Steps of an episode, or episodes of a trajectory.
_INPUT_GAIN = 4.0  # An average varies less than its terms.


class OpponentModel(nn.Module):
    """Forecasts b from u, which reads this episode's observations, and h, which has read the episodes before it.

    A `memory` is the learning LSTM's [h; c] and then the table of habits. A `state` is the in-episode LSTM's [h; c]. A
    forecaster that lacks one of these has a width of 0 in its place.
    """

    def __init__(self, settings: LemolSettings, theirs: int, observed: int, ours: int) -> None:
        super().__init__()
        self.theirs = slice(0, theirs)
        """The columns of b in an event."""
        self.observed = slice(theirs, theirs + observed)
        self.by_step = settings.form == "step"
        self.remembers = settings.forecaster in ("full", "untrained")
        self._clock = settings.modelled_episodes if settings.forecaster == "clock" else 0
        self.h_size = h = settings.memory_size if self.remembers else 0
        event = theirs + observed + ours + 2
        u = settings.in_episode_size if settings.in_episode and settings.forecaster != "cloning" else 0
        self.first_memory = nn.Parameter(torch.zeros(1, 2 * h))
        self.first_state = nn.Parameter(torch.zeros(1, 2 * u))
        self.in_episode = nn.LSTM(observed, u, batch_first=True) if u else None
        self.head = mlp([(u or observed) + (h or int(bool(self._clock))), *settings.model_hidden, theirs])
        if self.remembers:
            inputs, span = (event, _SPAN**2) if self.by_step else (2 * settings.summary_size, _SPAN)
            self.learning = _averaging_lstm(inputs, h, span)
        if self.remembers and not self.by_step:
            # Two LSTMs and not one bidirectional one, which for ragged episodes needs packing and a far slower kernel.
            self.forwards = _averaging_lstm(event, settings.summary_size, _SPAN)
            self.backwards = _averaging_lstm(event, settings.summary_size, _SPAN)
        has_habits = self.remembers and not self.by_step and settings.situations
        self.habits = Habits(observed, settings.situations, theirs) if has_habits else None

    def blank_memory(self) -> Tensor:
        """Before a new opponent's first episode."""
        return nn.functional.pad(self.first_memory, (0, self.habits.size if self.habits else 0))

    def readable(self, memory: Tensor) -> Tensor:
        """The part of a memory that forecasts read: h, and the table."""
        return torch.cat([memory[:, : self.h_size], memory[:, 2 * self.h_size :]], dim=1)

    def forward(self, observations: Tensor, state: Tensor, recalled: Tensor) -> tuple[Tensor, Tensor]:
        """Logits for `observations`, (episodes, steps, size), each with its own `recalled`; and the state after."""
        u, state = (observations, state) if self.in_episode is None else _run(self.in_episode, observations, state)
        if self.habits is None:
            return self.head(torch.cat([u, recalled], dim=2)), state
        logits = self.head(torch.cat([u, recalled[..., : self.h_size]], dim=2))
        return self.habits.revise(logits, observations, recalled[..., self.h_size :]), state

    def recalled(self, h: Tensor, episodes: Tensor) -> Tensor:
        """What a forecast knows of earlier episodes: h, or how many of them there were, or nothing."""
        return (2 * episodes / self._clock - 1)[..., None] if self._clock else h

    def summarise(self, events: Tensor, lengths: Tensor) -> Tensor:
        """e and the counts of each episode of `events`, (episodes, steps, size). What is past its end is not read."""
        episodes, last = torch.arange(len(events), device=events.device), lengths - 1
        to_go = last[:, None] - torch.arange(events.shape[1], device=events.device)
        readings = self.forwards(events)[0], self.backwards(events[episodes[:, None], to_go.clamp(min=0)])[0]
        parts = [reading[episodes, last] for reading in readings]
        if self.habits is not None:
            parts.append(self.habits.count(events[..., self.observed], events[..., self.theirs], to_go >= 0))
        return torch.cat(parts, dim=1)

    def absorb(self, lessons: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Step through summaries, or in the step form events: (trajectories, count, size).

        Return what is `readable` after each, and the last memory.
        """
        if self.habits is None:
            return _run(self.learning, lessons, memory)
        size = self.habits.size
        h, last = _run(self.learning, lessons[..., :-size], memory[:, :-size])
        tables = self.habits.accumulate(lessons[..., -size:], memory[:, -size:])
        return torch.cat([h, tables], dim=2), torch.cat([last, tables[:, -1]], dim=1)


@torch.no_grad()
def _averaging_lstm(inputs: int, size: int, span: int) -> nn.LSTM:
    """An LSTM whose cells start as running means over 1 to `span` steps: chrono initialisation.

    An opponent's habits show only in an average of many actions, and torch's own start forgets half at every step.
    """
    lstm = nn.LSTM(inputs, size, batch_first=True)
    input_gate, forget_gate, _, _ = lstm.get_parameter("bias_ih_l0").chunk(4)
    forget_gate.copy_(torch.linspace(1, span, size).log())
    input_gate.copy_(-forget_gate)
    lstm.get_parameter("weight_ih_l0").chunk(4)[2].mul_(_INPUT_GAIN)
    return lstm


def _run(lstm: nn.LSTM, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
    h, c = state.chunk(2, dim=1)
    if inputs.shape[1] == 1:  # The kernel for sequences spends longer on setting up than on one step.
        h, c = torch.lstm_cell(inputs[:, 0], (h, c), *lstm.parameters())
        return h[:, None], torch.cat([h, c], dim=1)
    outputs, (h, c) = lstm(inputs, (h[None].contiguous(), c[None].contiguous()))
    return outputs, torch.cat([h[0], c[0]], dim=1)
