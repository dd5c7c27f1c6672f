"""Images with more than a class: captions, other text, several labels or a second image."""
