"""Allocates result arrays, checks a caller's `out`, and shares arrays with other libraries."""
