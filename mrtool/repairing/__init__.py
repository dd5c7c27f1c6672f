"""Writing a sound copy of a damaged set."""
