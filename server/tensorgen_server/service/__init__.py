"""The server around the engine: its start and shutdown, the path of a call, and the transports."""
