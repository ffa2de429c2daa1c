"""Models against baselines, with intervals: for a terminal, as JSON and as a web page. Needs no framework."""

from kerasrec.evaluation.questions import Listed, Questions
from kerasrec.report.build import build_report
from kerasrec.report.examples import example_rankings
from kerasrec.report.lists import measure_lists
from kerasrec.report.page import write_report
from kerasrec.report.scored import Scored
from kerasrec.report.terminal import format_table

__all__ = [
    "Listed",
    "Questions",
    "Scored",
    "build_report",
    "example_rankings",
    "format_table",
    "measure_lists",
    "write_report",
]
