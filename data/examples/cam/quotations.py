"""Takes MBPP's text out of a file of labels or a CSV file, and puts it back exactly.

    python quotations.py remove labels/labels.jsonl labels/without_text.jsonl
    python quotations.py restore labels/without_text.jsonl runs/cam/labels.jsonl

A quotation becomes ⟦mbpp/ID DIGEST START:END⟧, which names a span of that problem's statement,
tests and solution. Both commands read the problems from the pinned download.
"""

import argparse
import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from os.path import commonprefix
from pathlib import Path
from typing import Any

from e2cam.errors import E2camError
from e2cam.hashing import digest
from e2cam.io.files import read_text, write_atomically
from e2cam.tasks.datasets.mbpp import mbpp_problems

Rewrite = Callable[[str], str]
_LABELS = Path(__file__).parent / "labels" / "without_text.jsonl"
_REFERENCE = re.compile(r"⟦(mbpp/\d+) (\w+) (\d+):(\d+)⟧")
_SHORTEST = 20  # characters of a quotation, unless it is a whole line such as a signature
_KEY = 10  # characters by which one is looked up


def problem_texts() -> dict[str, str]:
    """As in make.sh, a problem's sanitized version is used where it has one."""
    tasks = [*mbpp_problems("full"), *mbpp_problems("sanitized")]
    return {task.id: "\n".join([task.question, task.test, task.answer]) for task in tasks}


def remover(problems: Mapping[str, str]) -> Rewrite:
    places = defaultdict(list)
    for name, problem in problems.items():
        for start in range(len(problem) - _KEY + 1):
            places[problem[start : start + _KEY]].append((name, start))

    def longest_quotation(text: str) -> tuple[str, str, int]:
        """Of those with which the text begins."""
        found = (
            (commonprefix([text, problems[name][start:]]), name, start)  # noqa: RUF071
            for name, start in places.get(text[:_KEY], ())
        )
        return max(found, key=lambda match: len(match[0]), default=("", "", 0))

    def remove(text: str) -> str:
        pieces = []
        while text:
            quoted, name, start = longest_quotation(text)
            if len(quoted) >= _SHORTEST or (
                quoted and quoted.strip() in problems[name].split("\n")
            ):
                pieces.append(
                    f"⟦{name} {digest(problems[name])[:8]} {start}:{start + len(quoted)}⟧"
                )
            else:
                quoted = re.findall(r"\w+|\W", text)[0]
                pieces.append(quoted)
            text = text.removeprefix(quoted)
        return "".join(pieces)

    return remove


def restorer(problems: Mapping[str, str]) -> Rewrite:
    def quotation(reference: re.Match[str]) -> str:
        name, expected, start, end = reference.groups()
        if digest(problems.get(name))[:8] != expected:
            raise E2camError(f"{name} is not the problem that was quoted: its digest differs.")
        return problems[name][int(start) : int(end)]

    return lambda text: _REFERENCE.sub(quotation, text)


def rewritten(file: Path, rewrite: Rewrite) -> str:
    def each_text(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: each_text(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(each_text, value))
        return rewrite(value) if isinstance(value, str) else value

    lines, out = io.StringIO(read_text(file)), io.StringIO()
    if file.suffix == ".csv":
        csv.writer(out, lineterminator="\n").writerows(map(each_text, csv.reader(lines)))
    else:
        for line in lines:
            print(json.dumps(each_text(json.loads(line)), separators=(",", ":")), file=out)
    return out.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=["remove", "restore"])
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    given = parser.parse_args()
    try:
        # One problem's notes may be borrowed for another, so every labelled one is sought.
        named = set(re.findall(r"mbpp/\d+", read_text(given.source) + read_text(_LABELS)))
        problems = {name: text for name, text in problem_texts().items() if name in named}
        rewrite = (remover if given.action == "remove" else restorer)(problems)
        write_atomically(given.target, rewritten(given.source, rewrite))
    except E2camError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
