"""Choosing rows of a set by what they hold, for `head`, the viewer and `convert mindrecord` alike."""
