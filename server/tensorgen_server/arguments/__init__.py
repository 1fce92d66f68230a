"""Arguments as people type them, on the command line or in a URL."""
