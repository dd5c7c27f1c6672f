"""A conversion: it runs a source's tasks, orders their rows, writes the shards and publishes them."""
