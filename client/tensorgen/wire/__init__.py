"""Values to and from the bytes and statuses of the protocol, for both ends."""
