"""The formats of files of records, a module each."""
