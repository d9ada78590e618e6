"""The keeper: one small process that is the parent of many runs.

It starts them, stores their output, enforces their deadlines and writes how they ended to a
journal. It needs nothing from the engine that started it, so runs survive that engine's death,
and any other engine can settle them from the journal.
"""
