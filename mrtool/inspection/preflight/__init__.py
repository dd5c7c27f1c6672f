"""Holding the values and the names of a set against the contract of the trainer that is to read it."""
