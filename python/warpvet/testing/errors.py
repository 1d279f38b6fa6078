from warpvet.report import Report
from warpvet.report.escape import escape
from warpvet.report.places import place_of


class ConformanceError(AssertionError):
    """What `assert_conforms` raises unless the verdict is a pass."""

    __module__ = "warpvet"

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        """Test runners show the first line alone in their summaries."""
        report = self.report
        failure = next((finding for finding in report.findings if finding.severity == "fail"), None)
        if failure is None:
            return escape(f"{report.kernel} could not be judged: {report.reason}") + f"\n\n{report}"
        return escape(f"{place_of(failure, report.kernel)}: {failure.message} ({failure.kind})") + f"\n\n{report}"
