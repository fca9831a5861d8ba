"""Decides a verdict. Pure: scores go in; findings, and the resamples that it still wants, come out."""
