"""Plans work, bounds concurrency, and executes it in this process or on Ray."""
