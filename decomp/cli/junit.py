"""Reports as JUnit XML, which CI servers read: one test case for each."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from decomp.cli.console import printable
from decomp.files import write_whole
from decomp.oracle.report import Report


def write_junit(path: Path, reports: Sequence[Report]) -> None:
    """A check that found a fault is a failure, and one that could not tell is an error."""
    failed = sum(report.status == "FAILED" for report in reports)
    undecided = sum(not report.ok for report in reports) - failed
    counts = {"tests": str(len(reports)), "failures": str(failed), "errors": str(undecided)}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name="primref check", skipped="0")
    for report in reports:
        case = ElementTree.SubElement(
            suite, "testcase", classname="primref.check", name=printable(report.op)
        )
        if report.ok:
            detail = ElementTree.SubElement(case, "system-out")
        else:
            kinds = ", ".join(dict.fromkeys(failure.kind for failure in report.failures))
            tag, message = ("failure", f"FAILED: {kinds}") if kinds else ("error", report.status)
            detail = ElementTree.SubElement(case, tag, message=message, type=report.status)
        # XML cannot hold a control character, even escaped.
        detail.text = printable(repr(report))
    ElementTree.indent(root)
    write_whole(path, ElementTree.tostring(root, "utf-8", xml_declaration=True) + b"\n")
