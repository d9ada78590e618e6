"""The supervisor: a process between the keeper and a run that needs a proxy, or loops.

It is outside the sandbox and belongs to the run, so both go on when the daemon does not.
"""
