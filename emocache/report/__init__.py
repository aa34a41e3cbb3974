"""One HTML file that shows a store and its runs. Nothing here loads torch."""

from emocache.report.page import write_report

__all__ = ["write_report"]
