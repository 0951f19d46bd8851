"""Runs every benchmark and writes docs/benchmarks.md.

uv run --all-extras python benchmarks/all.py PATH/TO/jaffle_shop_duckdb [--only load.py ...]
"""

import argparse
import ast
import re
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent
PAGE = FOLDER.parent / "docs" / "benchmarks.md"
JAFFLE = "PATH/TO/jaffle_shop_duckdb"
# Each script's heading, and the arguments of each of its runs.
SCRIPTS = {
    "load.py": ("Loading", [[]]),
    "formats.py": ("Workbooks and nested JSON", [[]]),
    "build.py": ("Building with the audit", [[], ["--staging", "view"], ["--small"]]),
    "incremental.py": ("An incremental model, tested before it is published", [[]]),
    "unit.py": ("Logic tests", [[JAFFLE]]),
    "diff.py": ("Diff", [[]]),
    "tracing.py": ("Trace", [[]]),
    "inbox.py": ("One more file in a full inbox", [[]]),
    "postgres.py": ("Loading into PostgreSQL", [[]]),
    "history.py": ("History checks", [[]]),
}
INTRODUCTION = f"""# Benchmarks

One command runs them all and writes this page, apart from its last section:

```sh
uv run --all-extras python benchmarks/all.py {JAFFLE}
```

Times are of whole processes, start-up included. The contenders take turns in one run, and each
figure is the median of the turns. Compare the ratios; the seconds belong to the machine named.
"""


def section(script: str, jaffle: str) -> str:
    heading, runs = SCRIPTS[script]
    parts = [f"## {heading}", ast.get_docstring(ast.parse((FOLDER / script).read_text())) or ""]
    for arguments in runs:
        given = [jaffle if argument == JAFFLE else argument for argument in arguments]
        print(script, *given, file=sys.stderr)
        output = subprocess.check_output([sys.executable, FOLDER / script, *given], text=True)
        parts += [f"`{' '.join([f'python benchmarks/{script}', *arguments])}`", output.strip()]
    return "\n\n".join(parts) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jaffle", help="a checkout of dbt-labs/jaffle_shop_duckdb")
    parser.add_argument("--only", nargs="+", choices=SCRIPTS, help="keep the other sections")
    arguments = parser.parse_args()
    for script in arguments.only or SCRIPTS:
        new = section(script, arguments.jaffle)
        old = re.findall(r"(?ms)^## .*?\n(?=\n## |\Z)", PAGE.read_text() if PAGE.exists() else "")
        by_heading = {text.partition("\n")[0]: text for text in [*old, new]}
        measured = [by_heading.pop(f"## {heading}", None) for heading, _ in SCRIPTS.values()]
        PAGE.write_text("\n".join([INTRODUCTION, *filter(None, measured), *by_heading.values()]))


if __name__ == "__main__":
    main()
