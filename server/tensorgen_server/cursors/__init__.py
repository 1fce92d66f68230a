"""Three ways to serve a selection: element by element, from a sequence, or from a complete tensor in memory."""
