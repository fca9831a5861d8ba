"""Why a case broke, what is wrong with a suite, how it did over time, and which variant to ship."""
