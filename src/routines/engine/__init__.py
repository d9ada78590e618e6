"""The path of a run: sync, schedule, admit, launch, reap, settle, prune. One pass a call."""
