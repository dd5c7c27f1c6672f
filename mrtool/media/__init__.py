"""Images: checking them as MindSpore will decode them, and transforming them."""
