"""`mrtool convert KIND`: a file a kind, each with only the options of its own."""
