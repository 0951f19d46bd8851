# Copy to .github/workflows/ of a dbt project. uv installs kenpin and its adapter from the project's
# uv.lock, so add them once, with your warehouse's extra, and commit pyproject.toml and uv.lock:
#   uv init --bare
#   uv add "kenpin[bigquery] @ git+URL_OF_KENPINS_REPOSITORY@TAG"
name: Pull request diff

on: pull_request

permissions:
  contents: read
  pull-requests: write
  id-token: write # To sign in to a cloud through OIDC. Remove it if you use a stored key.

concurrency:
  group: diff-${{ github.ref }}
  cancel-in-progress: true

jobs:
  diff:
    runs-on: ubuntu-latest
    steps:
      # This checks out the pull request merged into its base branch, which is the first parent.
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
      - uses: astral-sh/setup-uv@v5
      - name: Install kenpin
        run: uv sync --locked
      # Add the step that signs in to your warehouse or cloud here.
      - run: uv run --locked dbt deps
      - name: Compare with the base branch
        # Exit code 1 is a difference, which is for the reviewer to judge. 2 fails the job, and so
        # does a 1 from uv, which prints no result.
        run: |
          code=0
          uv run --locked kenpin diff --base 'HEAD^1' --format markdown > "$RUNNER_TEMP/diff.md" || code=$?
          cat "$RUNNER_TEMP/diff.md" >> "$GITHUB_STEP_SUMMARY"
          test "$code" -le 1
          test -s "$RUNNER_TEMP/diff.md"
      - name: Comment
        # After a failure too, or the comment would still show an earlier commit's result.
        if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
          COMMIT: ${{ github.event.pull_request.head.sha }}
          # Marks this workflow's own comment. Give a second copy of the workflow another.
          MARK: <!-- kenpin diff -->
        run: |
          cd "$RUNNER_TEMP"
          test -s diff.md || echo "### kenpin diff: could not run" > diff.md
          run="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID"
          { echo "$MARK"; cat diff.md; echo; echo "For $COMMIT. [Log]($run)"; } > comment.md
          issues="repos/$GITHUB_REPOSITORY/issues"
          own='.[] | select(.user.login == "github-actions[bot]" and (.body | startswith(env.MARK))) | .id'
          ids=$(gh api --paginate "$issues/$NUMBER/comments" --jq "$own")
          if [ -n "$ids" ]; then
            gh api --silent --method PATCH "$issues/comments/${ids##*$'\n'}" --field body=@comment.md
          else
            gh api --silent --method POST "$issues/$NUMBER/comments" --field body=@comment.md
          fi
