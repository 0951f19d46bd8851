"""The report: one HTML page that needs nothing else."""

from kenpin.report.html.page import to_html, unfinished_page

__all__ = ["to_html", "unfinished_page"]
