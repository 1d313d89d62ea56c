"""Rewrites the table of operators in docs/operators.md: operator_table.py KILN. With --check, only compares."""

import itertools
import re
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).resolve().parent.parent / "docs" / "operators.md"
HEADER = "| | Operators |\n|---|---|\n"


def row_of(operator: str) -> str:
    return f"`{operator.rpartition('.')[0]}`" if "." in operator else operator[0]


def main() -> None:
    listing = subprocess.run([sys.argv[1], "--list_operators"], check=True, capture_output=True, text=True)
    operators = sorted(listing.stdout.split(), key=lambda name: (row_of(name), name.lower()))
    rows = "".join(
        f"| {row} | {', '.join(name.rpartition('.')[2] for name in names)} |\n"
        for row, names in itertools.groupby(operators, row_of)
    )
    old = PAGE.read_text()
    new = re.sub(re.escape(HEADER) + r"(\|.*\n)*", HEADER + rows, old)
    if "--check" not in sys.argv:
        PAGE.write_text(new)
    elif new != old:
        sys.exit(f"{PAGE} is out of date; run scripts/operator_table.py build/bin/kiln")


if __name__ == "__main__":
    main()
