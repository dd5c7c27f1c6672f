"""A conversion: run a source's tasks, arrange their rows, write the shards and publish them."""
