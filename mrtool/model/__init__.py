"""What data means, whatever holds it: schemas, batches, casts, classes and metadata."""
