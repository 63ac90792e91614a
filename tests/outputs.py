"""Reading back what commands print and write."""

import csv
import re
from pathlib import Path


def rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def calls(output):
    """The number of calls that a command sent, or that its dry run expects."""
    return int(re.search(r"(?:Sent|At most) ([\d,]+) calls", output)[1].replace(",", ""))
