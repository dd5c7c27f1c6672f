"""Labelled images. Each format is a parser that yields samples, and all else is shared."""
