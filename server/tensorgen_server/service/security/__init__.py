"""TLS and bearer tokens, from files that may change while the server runs."""
