"""The files that users edit: routines, settings and the device manifest."""
