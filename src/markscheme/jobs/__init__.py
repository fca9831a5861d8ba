"""A comparison from start to finish: what to run, against what, the rounds, stopping and resuming."""
