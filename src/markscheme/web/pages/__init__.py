"""The pages of runs and cases."""
