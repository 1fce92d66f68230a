"""What was recorded from each release. A folder's name is the release's commit."""

import json

from tests.support.processes import ROOT

RECORDS = ROOT / "tests/data/releases"
RELEASES = sorted(folder.name for folder in RECORDS.iterdir() if folder.is_dir())


def recorded(name, releases=RELEASES):
    files = [RECORDS / release / f"{name}.jsonl" for release in releases]
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]
