"""Converts a promptfoo suite. None of its code is run, nothing is called, and no key is copied."""
