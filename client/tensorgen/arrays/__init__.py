"""Result arrays: making them, checking a caller's, and handing them to other libraries."""
