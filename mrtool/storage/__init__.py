"""Where sets are kept: folders and buckets behind one interface, and archives."""
