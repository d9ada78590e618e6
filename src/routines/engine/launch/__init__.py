"""Turn a run into a process to start, or say why it cannot start. Nothing here starts one."""
