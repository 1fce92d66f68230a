"""The server around the engine: its start and stop, its calls, and its transport."""
