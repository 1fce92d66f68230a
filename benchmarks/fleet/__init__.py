"""Real replicas on loopback, behind a DNS name and behind nginx. The tests use these too."""
