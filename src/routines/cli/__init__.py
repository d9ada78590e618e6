"""The command line: parse and render, with no rules."""
