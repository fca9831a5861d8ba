"""Verdicts, metrics, statistics and calibration, as pure functions of stored rows."""
