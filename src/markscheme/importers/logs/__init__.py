"""Makes cases and recorded answers from chat logs, data sets and spans."""
