"""`tensorgen devices`."""

from __future__ import annotations

import json
import logging
from argparse import Namespace

from tensorgen import DeviceInfo
from tensorgen_server.cli.connect import client_of


def run(options: Namespace) -> int:
    """Prints each device with what it supports, or why it cannot be used."""
    logging.disable()  # the list itself says why a backend was left out
    with client_of(options) as client:
        devices = client.devices()
    print(json.dumps(list(map(_as_json, devices)), indent=2) if options.json else "\n".join(map(_as_text, devices)))
    if devices[0].server_version and not options.json:
        print(f"server version {devices[0].server_version}")
    return 0


def _as_json(device: DeviceInfo) -> dict[str, object]:
    kernels = [
        {"operation": operation, "profile": profile, "dtypes": dtypes}
        for (operation, profile), dtypes in device.kernels.items()
    ]
    return vars(device) | {"kernels": kernels}


def _as_text(device: DeviceInfo) -> str:
    if device.problem:
        return f"{device.name}: {device.problem}"
    lines = [f"{device.name}{' (default)' * device.is_default}: {device.description}"]
    for (operation, profile), dtypes in device.kernels.items():
        lines.append(f"  {profile:<16}{operation:<10}{' '.join(dtypes)}")
    return "\n".join(lines)
