"""Runs variants and graders: scheduling, the budget, worker processes, and the calls that they make."""
