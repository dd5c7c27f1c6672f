"""The folder that `mrtool run` puts on PYTHONPATH. It holds nothing else, since a script could import that."""
