"""Adding rows to a set that exists, whoever wrote it."""
