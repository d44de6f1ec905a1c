"""The review page, in a real browser."""

import json

import pytest
from samples import PATCH, crop, patched, photo, poster_view, run

from unpatch import Scanner
from unpatch.media import write_png
from unpatch.report.cards import group_near_duplicates
from unpatch.report.scan_report import FIRST_PAGE
from unpatch.threats import Placement, paste

HOSTILE = '"><img src=x onerror=alert(1)>.png'


@pytest.fixture
def open_report(browser, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith("http") and faults.append(request.url))

    def scan(pictures):
        for name, picture in pictures.items():
            write_png(tmp_path / "in" / name, picture)
        run("scan", "in", "--report", "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield scan
    page.close()
    assert not faults


def names(page):
    return page.locator("#cards strong").all_inner_texts()


def test_marks_go_from_the_page_to_a_detector_that_spares_the_poster(open_report, tmp_path):
    poster = poster_view(0).picture
    page = open_report({"poster1.png": poster, "poster2.png": poster, HOSTILE: patched(crop(0)).picture})
    page.select_option("#order", "name")
    assert names(page) == [f"in/{HOSTILE}", "in/poster1.png"]
    assert page.locator("#cards .more:visible").inner_text() == "1 more like it"
    for key in ("h", "z", "p", "h"):
        page.keyboard.press(key)
    page.reload()
    assert "1 marked patch, 2 harmless" in page.inner_text("#count")
    page.select_option("#show", "harmless")
    page.keyboard.press("o")
    assert names(page) == ["in/poster1.png", "in/poster2.png"]
    with page.expect_download() as download:
        page.click("#export")
    download.value.save_as(tmp_path / "marks.json")
    marks = json.loads((tmp_path / "marks.json").read_text())["marks"]
    assert {mark["source"]: mark["mark"] for mark in marks}[f"in/{HOSTILE}"] == "patch"

    result = run("teach", "marks.json", "--out", "mine.onnx")
    assert "Marked patches found: 1 of 1 before, 1 after" in result.stdout
    assert [Scanner(tmp_path / "mine.onnx").scan(each).patched for each in (poster, patched().picture)] == [False, True]


def test_every_flagged_picture_is_there_to_sort_and_filter(open_report):
    count = FIRST_PAGE + 15
    placements = [Placement.at((80, 80), 50 + number / 3, 5 * number) for number in range(count)]
    page = open_report({f"{n}.png": paste(crop(1, 160), PATCH, where).picture for n, where in enumerate(placements)})
    page.uncheck("#grouped")
    page.select_option("#order", "name")
    page.locator("#end").scroll_into_view_if_needed()
    page.locator("#cards figure").nth(count - 1).wait_for()
    assert names(page) == [f"in/{number}.png" for number in range(count)]
    assert page.evaluate("Promise.all([...document.images].map(image => image.decode()))")
    page.locator("#search").press_sequentially("/7")
    assert len(names(page)) == 1 + count - 70
    page.locator("#search").press_sequentially(".p")  # Typed there, a P marks nothing.
    assert (names(page), "0 marked patch" in page.inner_text("#count")) == (["in/7.png"], True)
    page.click("#cards [value=patch]")
    assert "1 marked patch" in page.inner_text("#count")


def test_a_small_difference_everywhere_is_grouped_and_a_large_one_anywhere_is_not():
    look = photo()[:8, :8].ravel() // 2
    marked = look.copy()
    marked[60:63] += 90
    assert group_near_duplicates([look, marked, look + 15, marked]) == [0, 1, 0, 1]
