"""The native profile: recipes reduced, with exact arithmetic, to constants for any backend."""
