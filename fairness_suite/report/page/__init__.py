"""report.html: one offline page, with no script."""

from fairness_suite.report.page.rendering import render_page

__all__ = ["render_page"]
