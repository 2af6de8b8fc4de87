"""LeMOL (Davies, Tian and Wang 2020): MADDPG with a model of how its opponent learns."""
