"""Checks: graders that need no judge. Each kind is one file, and one entry point in pyproject.toml."""

# Raise it whenever a built-in check can give another result for the same answer. Version 0.1.0 had 1.
CHECKS_VERSION = 2
