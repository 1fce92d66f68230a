"""Replays recorded vectors in this interpreter, which needs no test tools, and prints what came of it as JSON.

Each argument is PROFILE:OPERATION, where either may be `*`. Only the kernels that those need are compiled.
"""

import hashlib
import json
import platform
import sys
from fnmatch import fnmatch
from pathlib import Path

from tensorgen_server import LocalClient
from tensorgen_server.backends.known_answers import NATIVE_VECTORS, read_vector
from tensorgen_server.profiles.catalog import FRAMEWORKS

RECORDED = Path(__file__).parents[1] / "data/frameworks"


def answers():
    files = [NATIVE_VECTORS, *(RECORDED / f"{name.value}.jsonl" for name in FRAMEWORKS if name != "paddle-accuracy")]
    vectors = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    return [read_vector(vector) for vector in vectors if "samples" not in vector]


def main(patterns):
    client, right, wrong = LocalClient(device="cpu"), set(), []
    for recipe, select, sha256 in answers():
        kind = f"{recipe.profile}:{recipe.operation}"
        if any(fnmatch(kind, pattern) for pattern in patterns):
            if hashlib.sha256(client.fetch(recipe, select=select).tobytes()).hexdigest() == sha256:
                right.add(kind)
            else:
                wrong.append(repr(recipe))
    facts = {"machine": platform.machine(), "python": platform.python_version()}
    print(json.dumps(facts | {"right": sorted(right), "wrong": wrong}))


if __name__ == "__main__":
    main(sys.argv[1:])
