"""Finding arrays that were stored in another dtype than their field's.

Old writers stored an array's memory without casting it, so the values that were meant are still there.
"""
