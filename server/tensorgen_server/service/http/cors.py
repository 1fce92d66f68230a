"""The headers that let a page from another origin read responses."""

from __future__ import annotations

from collections.abc import Collection

from aiohttp import web


def is_preflight(request: web.BaseRequest) -> bool:
    """Returns whether a browser is asking for permission to send a request."""
    return request.method == "OPTIONS" and "Access-Control-Request-Method" in request.headers


def headers_for(request: web.BaseRequest, origins: Collection[str]) -> dict[str, str]:
    """Returns the headers for a request. They allow nothing unless its origin is one of these."""
    if not origins:
        return {}
    headers = {"Vary": "Origin"}  # on every response, or a cache would give one origin's to another
    if (allowed := "*" if "*" in origins else request.headers.get("Origin", "")) in origins:
        headers |= {"Access-Control-Allow-Origin": allowed, "Access-Control-Expose-Headers": "*"}
        if is_preflight(request):
            headers |= {"Access-Control-Allow-Headers": "Authorization, *", "Access-Control-Max-Age": "7200"}
    return headers
