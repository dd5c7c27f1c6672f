"""Plumbing that knows nothing of MindRecord: files, folders, processes and display."""
