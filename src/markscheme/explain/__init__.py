"""Explains results: what broke a case, which variant to pick, and what is wrong with a suite."""
