"""One HTML file that holds its own data, styles and scripts."""

from marl.results.report.page import render_page

__all__ = ["render_page"]
