"""What each page and JSON route shows or changes, with no HTTP in it."""
