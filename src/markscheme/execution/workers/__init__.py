"""Runs the user's functions: in worker processes, in threads, or on Ray. A worker imports no library for this."""
