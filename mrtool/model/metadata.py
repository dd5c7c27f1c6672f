"""What a header of ours records about the meaning of its rows."""

COPIED_KEY = "copied_from_other_writer"
"""In a header's metadata: the rows come from a writer that may not have cast them."""
