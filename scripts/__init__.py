"""What the Makefile runs to set up tests and to generate parts of the docs."""
