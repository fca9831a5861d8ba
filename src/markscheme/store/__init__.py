"""The schema, its migrations, and every query. SQLite and PostgreSQL share all three."""
