"""Measuring a set, judging what was measured, and showing both."""
