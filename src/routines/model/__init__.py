"""Typed records and pure rules. Time is an argument, in seconds since the epoch."""
