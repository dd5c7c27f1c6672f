"""What generates parts of the docs."""
