"""Image files: finding them, checking them as MindSpore will decode them, and giving them labels."""
