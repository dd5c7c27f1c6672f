"""Images with boxes for object detection. Each format is a parser that yields samples."""
