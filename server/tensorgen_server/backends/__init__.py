"""The devices that tensorgen comes with, and how any backend is found and checked."""
