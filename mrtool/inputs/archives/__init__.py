"""Zip and tar archives, read as trees."""
