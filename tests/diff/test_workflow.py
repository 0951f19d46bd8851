"""The example pull request workflow's scripts, run with stand-ins for `uv` and `gh`."""

import json
import os
import shutil
import subprocess

import pytest
import yaml

from tests.fixtures.command import REPOSITORY

WORKFLOW = yaml.safe_load((REPOSITORY / "examples/github-actions/pull-request.yml").read_bytes())
STEPS = {step.get("name"): step for step in WORKFLOW["jobs"]["diff"]["steps"]}
MARK = STEPS["Comment"]["env"]["MARK"]
PROGRAMS = {
    "uv": 'echo "$*" > asked; printf %s "$OUTPUT"; exit "$CODE"',
    "gh": 'if [ "$2" = --paginate ]; then jq -r "$5" comments.json; else echo "$4 $5" > sent; fi',
}
OTHERS = [
    {"id": 2, "user": {"login": "github-actions[bot]"}, "body": "Coverage: 80%"},
    {"id": 3, "user": {"login": "ann"}, "body": f"{MARK} quoted"},
]
OWN = {"id": 1, "user": {"login": "github-actions[bot]"}, "body": f"{MARK}\nno differences"}


def run_step(name, folder, **variables):
    for program, script in PROGRAMS.items():
        (folder / program).write_text(f"#!/bin/sh\n{script}\n")
        (folder / program).chmod(0o755)
    environment = {
        "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}",
        "RUNNER_TEMP": str(folder),
        "GITHUB_STEP_SUMMARY": "summary",
        "GITHUB_REPOSITORY": "a/b",
        **variables,
    }
    command = ["bash", "-e", "-c", STEPS[name]["run"]]
    return subprocess.run(command, cwd=folder, env=environment, check=False).returncode


@pytest.mark.parametrize(
    ("code", "output", "passes"), [(0, "a", True), (1, "a", True), (1, "", False), (2, "a", False)]
)
def test_only_a_diff_that_could_not_run_fails_the_job(tmp_path, code, output, passes):
    status = run_step("Compare with the base branch", tmp_path, CODE=str(code), OUTPUT=output)

    assert (status == 0) == passes
    assert "--base HEAD^1" in (tmp_path / "asked").read_text()


@pytest.mark.skipif(not shutil.which("jq"), reason="jq stands in for gh's --jq")
@pytest.mark.parametrize(
    ("comments", "sent"),
    [
        ([OWN, *OTHERS], "PATCH repos/a/b/issues/comments/1"),
        (OTHERS, "POST repos/a/b/issues/7/comments"),
    ],
)
def test_a_failed_run_replaces_its_own_comment_and_no_other(tmp_path, comments, sent):
    (tmp_path / "comments.json").write_text(json.dumps(comments))

    assert run_step("Comment", tmp_path, MARK=MARK, NUMBER="7") == 0

    assert (tmp_path / "sent").read_text().strip() == sent
    assert (tmp_path / "comment.md").read_text().startswith(f"{MARK}\n### kenpin diff: could not")
    assert "!cancelled()" in STEPS["Comment"]["if"]
