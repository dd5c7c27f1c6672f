"""Moving sets between names, folders, buckets and archives, so that MindSpore opens them there."""
