"""A report as JUnit XML, with one test case for each gate."""

from xml.etree import ElementTree

from warpvet.report.escape import escape
from warpvet.report.record import Report
from warpvet.report.text import describe, describe_contract


def render_junit(report: Report) -> str:
    suite = ElementTree.Element("testsuite", name=escape(report.kernel), time=str(report.seconds))
    properties = ElementTree.SubElement(suite, "properties")
    facts = {"verdict": report.verdict, "stock": report.stock, "seed": report.seed, "device": report.scope["device"]}
    facts |= {"level": report.level, "holds": report.holds or "none", "contract": describe_contract(report.contract)}
    for name, value in facts.items():
        ElementTree.SubElement(properties, "property", name=name, value=escape(str(value)))

    for name, gate in report.gates.items():
        case = ElementTree.SubElement(suite, "testcase", classname="warpvet", name=name)
        findings = sorted((one for one in report.findings if one.gate == name), key=lambda one: one.severity != "fail")
        text = "\n".join(line for one in findings for line in (one.message, *describe(one, report.kernel, [])))
        if gate["status"] == "fail":
            ElementTree.SubElement(case, "failure", type=findings[0].kind, message=findings[0].message).text = text
        elif gate["status"] == "error" or (name == "CMP-01" and report.verdict == "inconclusive"):
            # A suite of skips alone would read as a pass.
            ElementTree.SubElement(case, "error", message=escape(report.reason or gate["reason"]))
        elif gate["status"] == "skip":
            ElementTree.SubElement(case, "skipped", message=escape(gate["reason"] or ""))
        elif findings:
            ElementTree.SubElement(case, "system-out").text = text

    for total, tag in (("tests", ""), ("failures", "/failure"), ("errors", "/error"), ("skipped", "/skipped")):
        suite.set(total, str(len(suite.findall(f"testcase{tag}"))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    return str(ElementTree.tostring(root, encoding="us-ascii", xml_declaration=True), "ascii")
