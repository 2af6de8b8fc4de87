"""MADDPG (Lowe et al. 2017): an actor for each seat, and critics that see every seat."""
