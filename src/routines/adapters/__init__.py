"""Everything outside the process: files, the database, child processes, the service manager."""
