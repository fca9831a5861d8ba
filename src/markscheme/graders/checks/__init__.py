"""Checks: graders that need no judge. Each kind is one file, and one entry point in pyproject.toml."""
