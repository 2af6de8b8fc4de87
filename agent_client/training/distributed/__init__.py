"""Actors and a learner in separate processes. To the one training loop, all the actors are one source."""
