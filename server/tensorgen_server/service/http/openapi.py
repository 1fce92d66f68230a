"""The OpenAPI document, derived from the operations' declarations."""

from __future__ import annotations

from typing import Any

from tensorgen import __version__
from tensorgen_server.arguments.declared import SUMMARIES
from tensorgen_server.service.http import queries
from tensorgen_server.service.http.files import FORMATS, JSON, media_type
from tensorgen_server.settings import Settings

_SCHEMAS: dict[str, dict[str, Any]] = {
    "number": {"type": "number"},
    "switch": {"type": "boolean"},
    "negation": {"type": "boolean"},
    "whole": {"type": "string", "description": "An integer of up to 64 bits, such as 42, 1e12 or 2M."},
    "numbers": {"type": "array", "items": {"type": "number"}},
    "schedule": {"type": "string", "description": "Weights such as 7,2,1, or stages such as 0:7,2,1;1e9:2,3,5."},
    "whole_numbers": {"type": "array", "items": {"type": "integer", "format": "int64"}},
}

_ERROR = {
    "type": "object",
    "properties": {
        "reason": {"type": "string"},
        "field": {"type": "string", "nullable": True},
        "message": {"type": "string"},
        "request_id": {"type": "string"},
    },
    "required": ["reason", "field", "message", "request_id"],
}

_RECIPE = {
    "type": "object",
    "description": "The operation as `op`, and its parameters.",
    "properties": {"op": {"type": "string", "enum": list(SUMMARIES)}},
    "required": ["op"],
    "example": {"op": "normal", "shape": [2, 3], "seed": 1},
}


def document(settings: Settings) -> dict[str, Any]:
    """Returns the document of a server with these settings."""
    paths: dict[str, Any] = {
        f"/v1/{name}.{format}": _path(name, format) for name in queries.PARAMETERS for format in FORMATS
    }
    paths["/healthz"] = _probe("healthz", "The process is alive.")
    paths["/readyz"] = _probe(
        "readyz", "The server is serving.", {"503": {"description": "It is starting or draining."}}
    )
    return {
        "openapi": "3.0.3",
        "info": {"title": "tensorgen", "version": __version__},
        "paths": paths,
        "components": {
            "schemas": {"Error": _ERROR},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}] if settings.token_file else [],
    }


def _probe(name: str, text: str, failures: dict[str, Any] | None = None) -> dict[str, Any]:
    return {
        "get": {"operationId": name, "security": [], "responses": {"200": {"description": text}, **(failures or {})}}
    }


def _path(name: str, format: str) -> dict[str, Any]:
    content = {
        media_type(format): {"schema": {"type": "object"} if format == JSON else {"type": "string", "format": "binary"}}
    }
    error = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
    responses: dict[str, Any] = {
        "200": {"description": "The file.", "content": content},
        "206": {"description": "The bytes that `Range` asked for.", "content": content},
        "304": {"description": "`If-None-Match` has the file's ETag."},
        "default": {"description": "An error.", "content": error},
    }
    operation = {"operationId": f"{name}_{format}", "parameters": _parameters(name), "responses": responses}
    if name == queries.FETCH:
        body = {"required": True, "content": {"application/json": {"schema": _RECIPE}}}
        return {"post": operation | {"summary": "Make the tensor of a recipe.", "requestBody": body}}
    if "seed" in queries.PARAMETERS[name]:
        responses["307"] = {"description": "There was no seed. `Location` has one."}
    operation["summary"] = SUMMARIES[name]
    return {"get": operation, "head": operation | {"operationId": f"head_{name}_{format}"}}


def _parameters(operation: str) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "in": "query",
            "required": name in queries.required(operation),
            "description": argument.help,
            "explode": False,
            "schema": _SCHEMAS.get(argument.kind, {"type": "string"}),
        }
        for name, argument in queries.PARAMETERS[operation].items()
    ]
