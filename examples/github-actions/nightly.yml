# Copy to .github/workflows/ of a dbt project. uv installs kenpin and its adapter from the project's
# uv.lock, so add them once, with your warehouse's extra, and commit pyproject.toml and uv.lock:
#   uv init --bare
#   uv add "kenpin[bigquery] @ git+URL_OF_KENPINS_REPOSITORY@TAG"
name: Nightly build

on:
  schedule:
    - cron: "0 18 * * *" # 03:00 in Tokyo
  workflow_dispatch:

permissions:
  contents: read
  id-token: write # To sign in to a cloud through OIDC. Remove it if you use a stored key.

concurrency: nightly-build

jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v5
      - name: Install kenpin
        run: uv sync --locked
      # Add the step that signs in to your warehouse or cloud here.
      - run: uv run --locked dbt deps
      - run: uv run --locked kenpin build
        env:
          # The runner keeps nothing. With a DuckDB file, name an s3:// or gs:// folder instead.
          KENPIN_HISTORY: warehouse
          KENPIN_WEBHOOK_URL: ${{ secrets.KENPIN_WEBHOOK_URL }}
      # The report holds sample values, and whoever can read the repository can download it.
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && github.event.repository.private }}
        with:
          name: kenpin-report
          path: target/kenpin/report.html
          retention-days: 14
