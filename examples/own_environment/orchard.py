"""An environment of one's own, ready for a server. From this folder:

    env-service serve --import orchard --allow 'example/*'
    python play.py localhost:50051

Any registered environment can be served as it is. This one also has `save_state` and `load_state`, because its trees
outlast a reset, and so replaying the current episode would not bring it back after a server is lost.
"""

import gymnasium
import numpy as np

MOST_FRUIT = 9


class Orchard(gymnasium.Env):
    """Pick one tree bare at each step, while the others grow. An episode is a day."""

    def __init__(self, trees=4):
        self.observation_space = gymnasium.spaces.Box(0, MOST_FRUIT, (trees,), np.int64)
        self.action_space = gymnasium.spaces.Discrete(trees)
        self.fruit = np.zeros(trees, np.int64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:  # a seed must decide the episode, so it plants a new orchard
            self.fruit = self.np_random.integers(MOST_FRUIT, size=len(self.fruit))
        return self.fruit.copy(), {}

    def step(self, action):
        picked = float(self.fruit[action])
        self.fruit = np.minimum(self.fruit + self.np_random.integers(2, size=len(self.fruit)), MOST_FRUIT)
        self.fruit[action] = 0
        return self.fruit.copy(), picked, False, False, {}

    def save_state(self):
        """All that decides the future, as plain values. The server adds `np_random` and the time limit's count."""
        return {"fruit": self.fruit.copy()}

    def load_state(self, state):
        """The state comes from a client, so check it as you would an action."""
        if state["fruit"] not in self.observation_space:
            raise ValueError("These are not the trees of this orchard.")
        self.fruit = state["fruit"].copy()


gymnasium.register("example/Orchard-v0", entry_point=Orchard, max_episode_steps=10)
