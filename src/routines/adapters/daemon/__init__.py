"""What a daemon leaves for other processes to read: its presence, health and log."""
