"""Double, dueling DQN that learns from demonstrations."""
