"""Admits requests, plans them and runs them on devices, in steps. It knows no transport."""
