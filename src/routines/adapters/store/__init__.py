"""The database. All SQL is here, and callers get typed records."""
