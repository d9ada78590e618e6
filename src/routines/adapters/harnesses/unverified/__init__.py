"""Agent CLIs driven by their documented flags, whose real binaries have never been run here."""
