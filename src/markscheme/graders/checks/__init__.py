"""Checks: graders that need no judge. Each kind is one class, and one entry point in pyproject.toml."""

# Raise it whenever a built-in check can give another result for the same answer.
CHECKS_VERSION = 3
