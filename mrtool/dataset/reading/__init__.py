"""From the files of a set to its rows."""
