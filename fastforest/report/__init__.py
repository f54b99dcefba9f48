"""A model's report: one self-contained HTML page."""

from fastforest.report.page import Report

__all__ = ["Report"]
