"""Writing evals: starting one, checking it, and its history."""
