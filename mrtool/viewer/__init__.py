"""`mrtool view`: local pages on which to browse sets and mark rows."""
