"""The paths of the HTTP server."""

from __future__ import annotations

import re
from collections.abc import Callable

from aiohttp import web

from tensorgen.values.errors import InvalidArgument, one_of
from tensorgen.values.recipes import RandomRecipe
from tensorgen_server.arguments.recipes import recipe_from
from tensorgen_server.service.calls import Calls
from tensorgen_server.service.http import cors, openapi, queries, ranges
from tensorgen_server.service.http.call import HttpCall
from tensorgen_server.service.http.errors import Refusal
from tensorgen_server.service.http.files import FORMATS, File

_TENSOR = re.compile(r"/v1/([^/.]*)\.?([^/]*)")
_READING = "GET", "HEAD"
_UNCACHED = {"Cache-Control": "no-store"}


class Routes:
    """Handles every request."""

    def __init__(self, calls: Calls, is_ready: Callable[[], bool]) -> None:
        self._calls = calls
        self._is_ready = is_ready
        self._settings = calls.engine.limits.settings

    async def handle(self, request: web.BaseRequest) -> web.Response:
        """Answers probes and preflight requests, which carry no token and are not reported, or else runs a call."""
        headers = {"X-Content-Type-Options": "nosniff"} | cors.headers_for(request, self._settings.cors_origins)
        if request.path in ("/healthz", "/readyz") and request.method in _READING:
            is_serving = request.path == "/healthz" or self._is_ready()
            status, text = (200, "SERVING\n") if is_serving else (503, "NOT_SERVING\n")
            return web.Response(status=status, text=text, headers=headers | _UNCACHED)
        if cors.is_preflight(request):
            return web.Response(status=204, headers=headers)
        return await HttpCall(request, self._calls, headers).run(self._serve)

    async def _serve(self, call: HttpCall) -> None:
        request = call.request
        operation, format = match.groups() if (match := _TENSOR.fullmatch(request.path)) else ("", "")
        methods = ("POST",) if operation == queries.FETCH else _READING
        is_tensor = operation in queries.PARAMETERS and format in FORMATS
        is_known = is_tensor or request.path == "/openapi.json"
        if is_known and request.method in methods:  # so that no metric label holds a client's text
            call.method = f"{request.method} {request.path}"
            call.operation = operation or "openapi"
        self._calls.authenticate(call)
        if not is_known:
            expected = f"/v1/OPERATION.FORMAT, with {one_of(queries.PARAMETERS)}, and {one_of(FORMATS)}"
            raise Refusal(404, "path", f"expected /openapi.json, /healthz, /readyz or {expected}")
        if request.method not in methods:
            raise Refusal(405, "method", f"expected {' or '.join(methods)}", {"Allow": ", ".join(methods)})
        if not is_tensor:
            return call.reply(web.json_response(openapi.document(self._settings), headers=_UNCACHED))
        given = queries.read(operation, request.rel_url.raw_query_string)
        call.max_wait = call.asked_wait()
        if operation == queries.FETCH:
            return await call.answer_body(format, given)
        file = File.of(recipe_from(operation, given), format, given)
        if isinstance(file.request.recipe, RandomRecipe) and "seed" not in given:
            return call.reply(_redirect(request, file.request.recipe.seed_bits))
        return await call.answer(file)


def _redirect(request: web.BaseRequest, seed: int) -> web.Response:
    """Redirects a request to its URL with a seed. The location is relative, so it works behind a proxy's prefix."""
    if ranges.continues_a_file(request.headers):
        raise InvalidArgument.about("seed", None, "a seed beside a Range, or the parts would be of different tensors")
    location = f"{request.rel_url.raw_name}?{request.rel_url.raw_query_string}&seed={seed}"
    return web.Response(status=307, text=f"{location}\n", headers=_UNCACHED | {"Location": location})
