"""A module a kind of input. Each turns its files into columns, and knows nothing of how they are stored."""
