"""Conversations as tokens, with labels on what the assistant says."""
