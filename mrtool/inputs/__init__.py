"""Files as people save them: finding them, unpacking them, and reading their text and records."""
