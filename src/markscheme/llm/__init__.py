"""Providers behind one small interface, with retries, rate limits and prices."""
