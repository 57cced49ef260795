"""From what users pass to clean arrays."""
