"""Tokenizers of every supported kind behind one interface."""
