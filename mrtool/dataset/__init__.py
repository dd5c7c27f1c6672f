"""A set of shards on a disk: its names, finding it, reading it, writing it and publishing it."""
