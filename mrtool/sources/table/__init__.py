"""Tables: each column becomes a field, of a type that is given or is inferred from all its values."""
