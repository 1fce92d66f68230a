"""Code that several frameworks' profiles share."""
