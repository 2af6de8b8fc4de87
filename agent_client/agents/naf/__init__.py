"""Q-learning with normalised advantage functions (Gu et al. 2016)."""
