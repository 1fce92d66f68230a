"""What was recorded from each release. A folder's name is the release's commit."""

import json

from tests.support.processes import ROOT

RECORDS = ROOT / "tests/data/releases"
RELEASES = sorted(folder.name for folder in RECORDS.iterdir() if folder.is_dir())
LAST_RELEASE = (RECORDS / "last").read_text().strip()


def recorded(name, releases=RELEASES):
    """The lines of each release that has this file. An early release lacks what later ones added."""
    files = [file for release in releases for file in (RECORDS / release).glob(f"{name}.jsonl")]
    assert files
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]
