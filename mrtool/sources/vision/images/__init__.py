"""Images with a class, a text or other columns: in folders, named by lists, or inside records."""
