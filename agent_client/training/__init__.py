"""The loop that trains every algorithm, with its evaluation, checkpoints and run folders."""
