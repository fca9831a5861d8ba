"""Frozen value types, errors and the template sandbox. No I/O."""
