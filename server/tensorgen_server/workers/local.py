"""Where the pickles of release fc9c1d5 look for `LocalClient`."""

from tensorgen_server.engine.local import LocalClient

__all__ = ["LocalClient"]
