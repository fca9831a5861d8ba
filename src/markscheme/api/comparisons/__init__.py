"""Running and comparing: runs, baselines, results and reports."""
