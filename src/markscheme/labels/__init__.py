"""People's labels, and what is made from them: calibration, clearer rules, failure modes and new cases."""
