"""Learning from rollouts through a model of the environment, for DDPG and NAF."""
