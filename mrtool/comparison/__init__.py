"""Whether two sets hold the same rows."""
