"""Models against baselines, with intervals: for a terminal, as JSON and as a web page. Works on scores alone."""

from kerasrec.report.build import build_report
from kerasrec.report.examples import example_rankings
from kerasrec.report.page import write_report
from kerasrec.report.scored import Scored
from kerasrec.report.terminal import format_table

__all__ = ["Scored", "build_report", "example_rankings", "format_table", "write_report"]
