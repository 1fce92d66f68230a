"""Runs requests on devices, within limits: for the service on worker threads, or in the caller's own."""
