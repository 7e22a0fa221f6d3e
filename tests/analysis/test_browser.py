import os
import shlex
import shutil

import pytest

from dawn_agent.analysis.run import Run
from dawn_agent.cli import main
from tests.analysis.conftest import HOSTILE

QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    program = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("no chromium on PATH, and CHROMIUM names none")
    with playwright.sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=program, args=QUIET)
        yield chromium
        chromium.close()


@pytest.fixture
def opened(browser):
    """Opens a report offline. It may raise no error and ask for nothing but itself."""
    page, troubles = browser.new_page(offline=True, viewport={"width": 1300, "height": 900}), []
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("console", lambda message: troubles.append(message.text))
    page.on("request", lambda request: request.is_navigation_request() or troubles.append(request.url))

    def open_report(run):
        page.goto((run / "report.html").as_uri())
        return page, page.locator("section:visible")

    yield open_report
    page.close()
    assert troubles == []


def column(section, name):
    index = section.locator(".scenes th").all_text_contents().index(name)
    return section.locator(f".scenes td:nth-child({index + 1})").all_text_contents()


def test_tabs_show_each_protocols_headline(opened, straight_run):
    page, section = opened(straight_run)
    assert page.locator(".label").all_inner_texts() == ["town scores, not NAVSIM's"]
    for index, result in enumerate(Run(straight_run).summary["protocols"].values()):
        page.locator(".tab").nth(index).click()
        assert section.locator(".figures b").first.inner_text() == f"{100 * result['score']:.1f}"
    assert "forgiven because the human fails too" in section.inner_text()


def test_the_table_sorts_filters_and_turns_pages(opened, straight_run):
    _, section = opened(straight_run)
    scenes = Run(straight_run).scenes.round(1)
    speeds = sorted(scenes["speed"])
    sort = section.get_by_role("button", name="speed")
    sort.click()
    assert list(map(float, column(section, "speed"))) == speeds[:25]
    sort.click()
    section.get_by_role("button", name="Next").click()
    assert list(map(float, column(section, "speed"))) == speeds[::-1][25:50]
    section.get_by_label("command").select_option("straight")
    section.get_by_label("Filter").fill("speed > 5 town1")
    wanted = scenes[(scenes["command"] == "straight") & (scenes["speed"] > 5) & (scenes["log"] != HOSTILE)]
    assert section.locator(".count").inner_text().endswith(f" of {len(wanted)}")
    assert set() < set(column(section, "token")) <= set(wanted.index)


def test_the_slider_drives_the_simulated_box_to_the_violation(opened, straight_run):
    _, section = opened(straight_run)
    section.locator(".gallery > .row button", has_text="NC").first.click()
    car, slider, struck = section.locator(".map .ego"), section.get_by_label("Time"), section.locator(".map .involved")

    def ahead():
        return section.locator(".map").bounding_box()["y"] - car.bounding_box()["y"]

    assert f"at {section.locator('output').inner_text()}" in section.locator(".findings").inner_text()
    assert struck.count() == 1
    at_contact = ahead()
    slider.fill("0")
    assert struck.count() == 0
    assert ahead() < at_contact
    for role in ("plan", "human", "reference"):
        assert section.locator(f".map .line.{role}").get_attribute("d").startswith("M")
    assert section.locator(".camera .line.plan").get_attribute("d").count("L") > 5
    slider.fill("37")
    section.get_by_role("button", name="Play").click()
    section.locator("output", has_text="4.0 s").wait_for()


def test_a_row_gives_the_command_that_draws_it(opened, copied_run):
    _, section = opened(copied_run)
    token = column(section, "token")[-1]
    section.locator(".scenes tbody tr").last.click()
    program, command, _, option = shlex.split(section.locator(".hint code").inner_text())
    assert (program, main([command, str(copied_run), option, "worst=0"])) == ("dawn", 0)
    _, section = opened(copied_run)
    assert section.locator(".scene code").inner_text() == token


def test_hostile_names_stay_text(opened, straight_run):
    page, section = opened(straight_run)
    section.get_by_label("log").select_option(HOSTILE)
    assert set(column(section, "log")) == {HOSTILE}
    section.locator(".scenes .drawn").first.click()
    assert HOSTILE in section.locator(".scene").inner_text()
    assert HOSTILE in page.locator("#about").inner_text()
    assert (page.locator("img").count(), page.title()) == (0, "constant_velocity_agent on town_test")


def test_dawn_is_shown_round_by_round(opened, dawn_run):
    page, section = opened(dawn_run)
    assert "untrained" in page.locator(".label").all_inner_texts()
    widths = section.locator(".rounds img").evaluate_all("images => images.map((image) => image.naturalWidth)")
    assert widths == [160] * 8 * (1 + 4)
    assert section.locator(".map .line.round").count() == 0
    section.get_by_role("button", name="Proposal").click()
    assert section.locator(".map .line.round").count() == 1
