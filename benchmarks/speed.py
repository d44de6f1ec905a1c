"""Times every feature, and updates its rows in results/speed.csv. Run it on an idle Linux machine.

python benchmarks/speed.py DATA [GROUP...]
"""

import csv
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import attacking
import research
import reviewing
import scanning
import service
import watching

from unpatch.storage.tables import write_table

RESULTS = Path(__file__).parents[1] / "results" / "speed.csv"
GROUPS = {
    group.__name__: group
    for group in (
        *(scanning.startup, scanning.sizes, scanning.cleaning, scanning.folders, scanning.video),
        *(service.service, watching.watching, watching.stillness, watching.outages, watching.endurance),
        *(reviewing.review, reviewing.teaching),
        *(research.dataset, research.encoding, research.audits, research.memory),
        *(attacking.attack, attacking.guarding),
    )
}


def main(data, names):
    for name in names or GROUPS:
        with tempfile.TemporaryDirectory() as scratch:
            fresh = []
            for figure in GROUPS[name](data, Path(scratch)):
                print(figure, flush=True)
                fresh.append({"group": name, **asdict(figure)})
        earlier = csv.DictReader(RESULTS.read_text().splitlines()) if RESULTS.exists() else []
        rows = [row for row in earlier if row["group"] != name] + fresh
        write_table(RESULTS, sorted(rows, key=lambda row: list(GROUPS).index(row["group"])))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2:])
