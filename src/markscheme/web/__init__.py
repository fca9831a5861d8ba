"""The web app and its JSON API: a thin face of the use cases in `api`."""
