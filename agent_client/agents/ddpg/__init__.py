"""DDPG (Lillicrap et al. 2016), with pretraining, DDPGfD (Vecerik et al. 2017) and the options of TD3."""
