"""The HTTP transport: any tensor as a URL."""
