"""From clean rows to fitted curves."""
