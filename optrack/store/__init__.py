"""The SQLite database: the only SQL in the project."""
