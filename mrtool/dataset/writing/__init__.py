"""From rows to the files of a set, which appear all at once or not at all."""
