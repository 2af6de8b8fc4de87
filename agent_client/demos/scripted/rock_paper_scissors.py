"""The script for repeated rock-paper-scissors."""

from agent_client.demos.game import Game
from agent_client.demos.scripted.registry import Policy, demonstrator, expect_vector


@demonstrator("stepwire/RockPaperScissors-v0")
def rock_paper_scissors(game: Game) -> Policy:
    """Play what beats the other seat's last move, and paper if it has shown none."""
    expect_vector(game, 6)
    return lambda observation: (int(observation[3:].argmax()) + 1) % 3
