"""Runs the tutorial's commands, and writes their output into its page and the README.

In a `console` block, `$ ` starts a command, which must exit 0 unless its comment says `exit 1`.
Below it stands nothing, or all of its output, or `...` and its last paragraphs, or its first
paragraphs and `...`. The README repeats some of the tutorial's commands, comments included.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.fixtures.command import REPOSITORY

PAGES = {
    "en": (REPOSITORY / "docs/tutorial.md", REPOSITORY / "README.md"),
    "ja": (REPOSITORY / "docs/tutorial.ja.md", REPOSITORY / "README.ja.md"),
}
_BLOCK = re.compile(r"(?ms)^```console\n.*?^```")
_STEP = re.compile(r"(?ms)^\$ ([^\n]*)\n(.*?)(?=^\$ |^```)")
_CLOCK = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d")


def commands(page):
    blocks = _BLOCK.findall(page.read_text(encoding="utf-8"))
    return [command for block in blocks for command, _ in _STEP.findall(block)]


def follow(language, folder):
    """Return each command's output, as a user gets it in a fresh clone."""
    shutil.copytree(REPOSITORY / "examples/tutorial", folder / "examples/tutorial")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {**os.environ, "PATH": path, "KENPIN_LANG": language, "TZ": "UTC"}
    outputs = {}
    for command in commands(PAGES[language][0]):
        if command.startswith("cd "):
            folder /= command.removeprefix("cd ")
            continue
        done = subprocess.run(
            command, shell=True, cwd=folder, env=env, capture_output=True, encoding="utf-8"
        )
        assert done.returncode == ("exit 1" in command), f"{command}\n{done.stdout}{done.stderr}"
        assert command not in outputs, f"A comment must tell this from the earlier one: {command}"
        outputs[command] = _CLOCK.sub("2025-04-03 03:00", done.stdout)
    return outputs


def with_outputs(page, outputs):
    def step(match):
        command, shown = match.groups()
        return f"$ {command}\n{shown and _as_much_as(shown, outputs[command])}"

    return _BLOCK.sub(lambda block: _STEP.sub(step, block[0]), page.read_text(encoding="utf-8"))


def _as_much_as(shown, output):
    paragraphs = output.rstrip().split("\n\n")
    count = shown.count("\n\n") + 1
    if shown.startswith("...\n"):
        return "...\n" + "\n\n".join(paragraphs[-count:]) + "\n"
    if shown.endswith("\n...\n"):
        return "\n\n".join(paragraphs[:count]) + "\n...\n"
    return output.rstrip() + "\n"


if __name__ == "__main__":
    for language in sys.argv[1:] or PAGES:
        with tempfile.TemporaryDirectory() as folder:
            outputs = follow(language, Path(folder))
        for page in PAGES[language]:
            page.write_text(with_outputs(page, outputs), encoding="utf-8")
