"""The HTML report, in Chromium."""

import shutil

import pytest
from corpora import made_up_report, make_database, problem, row

from warpvet.audit.reports.page import listing
from warpvet.audit.reports.render import report_audit
from warpvet.formats.corpora.rows import Row

HOSTILE = "</script><img src=x onerror=\"document.title='ran'\"><!--<script>{{ 7 * 7 }} LISTING"


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("needs Chromium on the PATH, and none was found")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture
def show(browser, tmp_path):
    """Opens the report of some rows. The page may raise nothing, and ask for nothing."""
    page, trouble, file = browser.new_page(offline=True), [], tmp_path / "report.html"
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: request.url == file.as_uri() or trouble.append(request.url))

    def show(judged, sample=None):
        file.write_text(report_audit(make_database(tmp_path / "a.db", judged), "html", sample))
        page.goto(file.as_uri())
        return page

    yield show
    page.close()
    assert trouble == []


FOUR = [
    (row("right"), made_up_report()),
    (row("warned", problem=problem("x @ x.T")), made_up_report("PRC-02 tf32")),
    (row("nan"), made_up_report("EXC-01 lost-nan", detail="reference nan, kernel 0")),
    (row("wrong"), made_up_report("CMP-01 wrong-value", stock="fail")),
]


def ids(page):
    return page.locator("#list .id").all_inner_texts()


def test_bars_are_as_long_as_their_rates(show):
    page = show(FOUR)
    for profile, share in (("default", 1 / 3), ("paper", 2 / 3)):
        bar, track = (page.locator(f"#floor .{profile} .{part}").first.bounding_box() for part in ("bar", "track"))
        assert bar["width"] / track["width"] == pytest.approx(share, abs=0.01)
    assert page.locator("#stock td").all_inner_texts() == ["2", "1", "0", "1", "1", "2", "0", "1"]


def test_filters(show):
    page = show(FOUR)
    page.select_option("#verdict", "fail")
    assert ids(page) == ["nan", "wrong"]
    page.select_option("#profile", "paper")
    assert ids(page) == ["warned", "nan", "wrong"]
    for control, value, kept in (("#gate", "CMP-01", "wrong"), ("#operator", "matmul", "warned")):
        page.select_option(control, value)
        assert ids(page) == [kept]
        page.select_option(control, "any")
    page.fill("#search", "TF32")
    assert ids(page) == ["warned"]
    page.fill("#search", "")
    page.check("#disputed")
    assert ids(page) == ["nan"]


def test_levels_are_charted_filtered_and_shown(show):
    accepted = made_up_report("LAY-01 wrong-value", "ORD-02 drift", holds="general")
    accepted["findings"][0] |= {"level": "drop-in", "file": "helper.py"}
    accepted["findings"][1] |= {"severity": "warn", "accepted": HOSTILE, "line": None}
    page = show([*FOUR, (row("views"), accepted)])
    bars, track = page.locator("#levels .bar").all(), page.locator("#levels .track").first.bounding_box()
    assert [bar.bounding_box()["width"] / track["width"] for bar in bars] == pytest.approx([0.75, 0.75, 0.5], abs=0.01)
    for level, kept in (("none", ["nan", "wrong"]), ("general", ["views"])):
        page.select_option("#holds", level)
        assert ids(page) == kept
    page.click("#list summary")
    opened = page.inner_text(".opened")
    assert all(text in opened for text in ("held: general", "level: drop-in", "helper.py, line 2", HOSTILE))
    assert page.locator(".blamed").count() == 0


def test_results_with_no_levels_have_no_chart_of_them(show):
    page = show([(row("k"), made_up_report(level=None, holds=None))])
    assert (
        ids(page) == ["k"] and page.locator("#levels, #holds").count() == 0 and "holds" not in page.inner_text("#list")
    )


def test_a_row_opens_to_its_finding_and_its_line(show):
    page = show(FOUR, sample=5)
    assert ids(page) == ["nan"]
    page.click("#list summary")
    finding = page.inner_text(".finding")
    assert "error[EXC-01] the kernel turns NaN" in finding and "reference nan, kernel 0" in finding
    assert page.locator("ol.kernel li").nth(1).get_attribute("class") == "blamed"


def test_a_long_list_comes_in_pages_and_says_which_sources_it_lacks(show, monkeypatch):
    monkeypatch.setattr(listing, "MOST_SOURCE_CHARACTERS", 1)
    page = show([(row(f"k{number}"), made_up_report()) for number in range(120)] + FOUR[2:3])
    assert len(ids(page)) == 100
    page.click("#more")
    assert len(ids(page)) == 121 and page.is_hidden("#more")
    page.locator("#list > details > summary").first.click()
    assert "no room for this kernel's source" in page.inner_text(".opened")
    page.locator("#list > details > summary").last.click()
    assert "class ModelNew" in page.inner_text("ol.kernel")


def test_a_kernels_text_stays_text(show):
    hostile = row(HOSTILE, problem=HOSTILE, kernel=f"{HOSTILE}\u202e")
    page = show([(hostile, made_up_report("CMP-01 raises", detail=HOSTILE)), (Row("bad", cause=HOSTILE), None)])
    page.locator("#list summary").first.click()
    assert page.inner_text("ol.kernel") == HOSTILE + "\\u{202e}"
    assert ids(page) == [HOSTILE, "bad"] and HOSTILE in page.inner_text(".finding")
    assert page.title() == "warpvet audit" and page.locator("img").count() == 0
