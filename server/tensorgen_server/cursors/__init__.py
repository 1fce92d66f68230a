"""Three ways to serve a selection: element by element, from a sequence, or from a tensor held whole."""
