"""Text, conversations and ready-made token ids as rows for language models."""
