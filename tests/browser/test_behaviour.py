"""Links, guesses, slow starts and failures, tried on the globe and its neighbours."""

import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from gridbayes.course.book import discover


@pytest.fixture(params=["local", "static"])
def url(request):
    return request.getfixturevalue(f"{request.param}_url")


def press(page, *names):
    for name in names:
        page.get_by_role("button", name=name, exact=True).first.click()


def status(page):
    return page.locator(".status").first


def test_the_address_holds_the_state_and_opens_it_again(visit, url):
    page = visit(f"{url}globe.html?from=teacher&globe.tosses=WLWWWLWL#globe")
    press(page, "Water")
    expect(status(page)).to_contain_text("6 water, 3 land. The posterior peaks at 0.665")
    expect(page).to_have_url(f"{url}globe.html?from=teacher&globe.tosses=WLWWWLWLW#globe")
    page.get_by_label("Prior", exact=True).select_option("step-down")
    expect(status(page)).to_contain_text("peaks at 0.5")
    page.get_by_role("link", name="Link to this state").click()
    page.reload()
    expect(status(page)).to_contain_text("6 water, 3 land. The posterior peaks at 0.5")
    expect(page.get_by_label("Prior", exact=True)).to_have_value("step-down")


def test_a_bad_link_is_explained_as_text_and_the_simulator_still_works(visit, url):
    page = visit(f"{url}globe.html?globe.prior=<img src=x>")
    expect(page.get_by_role("alert")).to_contain_text("must be one of uniform, step-up")
    expect(page.get_by_role("alert")).to_contain_text("<img src=x>")
    press(page, "Water")
    expect(status(page)).to_contain_text("1 toss: 1 water")
    expect(page.locator(".notice")).to_be_empty()
    page.errors = [error for error in page.errors if "status of 400" not in error]


def test_when_the_server_stops_the_page_says_so_and_loses_nothing(visit, server):
    with server() as url:
        page = visit(f"{url}globe.html")
        press(page, "Water")
        expect(status(page)).to_contain_text("1 toss")
    press(page, "Land", "Land")
    expect(page.get_by_role("alert")).to_contain_text("server has stopped")
    with server(urlsplit(url).port):
        press(page, "Try again")
        expect(status(page)).to_contain_text("1 water, 2 land")
        expect(page.locator(".notice")).to_be_empty()
    page.errors = [error for error in page.errors if "ERR_CONNECTION" not in error]


def test_clicks_made_while_python_starts_are_kept(visit, static_url):
    held = []
    page = visit(
        f"{static_url}globe.html",
        before=lambda context: context.route("**/course.zip", lambda route: held.append(route)),
    )
    press(page, "Water", "Water", "Land")
    expect(page.locator(".runtime")).to_contain_text("Starting Python")
    expect(status(page)).to_contain_text("No tosses yet")
    while not held:
        page.wait_for_timeout(50)
    held[0].continue_()
    expect(status(page)).to_contain_text("2 water, 1 land")
    expect(page.locator(".runtime")).to_be_empty()


@pytest.mark.parametrize("file", ["numpy.zip", "pyodide.asm.wasm"])
def test_a_failed_download_of_python_can_be_retried(visit, static_url, file):
    page = visit(
        f"{static_url}globe.html?globe.tosses=W",
        before=lambda context: context.route(f"**/{file}", lambda route: route.abort(), times=1),
    )
    expect(page.get_by_role("alert")).to_contain_text("Python could not start")
    press(page, "Try again")
    expect(status(page)).to_contain_text("1 toss")
    page.errors = [error for error in page.errors if "Failed to" not in error]


def test_as_a_file_it_reads_and_says_how_to_make_it_work(visit, static_site):
    page = visit((static_site[0] / "globe.html").as_uri())
    expect(page.get_by_role("img", name="Probability of each candidate")).to_be_visible()
    expect(page.locator(".runtime")).to_contain_text("python -m http.server")
    press(page, "Water")
    expect(page.get_by_role("alert")).to_contain_text("python -m http.server")
    page.get_by_role("link", name="Workbench").click()
    expect(page.get_by_role("main")).to_contain_text("gridbayes learn")


def test_the_signpost_to_the_workbench_is_accessible_and_loads_no_python(visit, static_url, audit):
    page = visit(f"{static_url}workbench")
    audit(page)
    assert not any("runtime" in each for each in page.requested)


def test_without_scripts_it_reads_and_answers_unfold(visit, local_url):
    page = visit(f"{local_url}globe.html", java_script_enabled=False)
    expect(page.get_by_role("img", name="Probability of each candidate")).to_be_visible()
    page.get_by_text("The answer", exact=True).first.click()
    expect(page.get_by_text("The peak is at 0.665, the candidate")).to_be_visible()


def test_a_guess_can_be_typed_in_any_usual_way(visit, local_url):
    form = visit(f"{local_url}globe.html").locator("form.predict").first
    low = "You said 60%. It is 66.5%, so you were 6.5 percentage points too low."
    ways = "0.6", "60%", "3/5", " .6 ", "0,6", "60 %", "60", "3 in 5", "6 out of 10", "６０％"
    refused = dict.fromkeys(["", "lots", "1/0", "150%", "-0.2", "0x1"], "Type a share")
    others = {"0.7": "3.5 percentage points too high", "2/3": "As good as exact"}
    for typed, verdict in (refused | dict.fromkeys(ways, low) | others).items():
        form.get_by_role("textbox").fill(typed)
        form.get_by_role("textbox").press("Enter")
        assert verdict in form.locator(".verdict").text_content(), typed


def test_tab_reaches_the_controls_in_order_and_clear_keeps_focus(visit, local_url):
    page = visit(f"{local_url}heights.html?heights.seen=5")
    expect(status(page)).to_contain_text("Height 5")
    page.get_by_role("link", name="Link to this state").focus()
    for name in "Previous", "Next", "Play", "Clear":
        page.keyboard.press("Tab")
        expect(page.get_by_role("button", name=name, exact=True)).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Clear")).to_be_disabled()
    expect(page.get_by_role("button", name="Clear")).to_be_focused()
    expect(page.get_by_label("Heights seen")).to_have_value("0")


def test_a_drag_is_not_pulled_back_by_late_replies(visit, local_url):
    page = visit(f"{local_url}heights.html")
    slider = page.get_by_label("Heights seen")
    slider.scroll_into_view_if_needed()
    box = slider.bounding_box()
    page.mouse.move(box["x"] + 5, box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] + 20, box["y"] + box["height"] / 2, steps=40)
    page.mouse.up()
    expect(status(page)).to_contain_text("μ = 154.5, σ = 7.75")
    expect(status(page)).to_contain_text("μ is 154.607 and σ is 7.771")
    expect(slider).to_have_value("352")


def test_play_stops_by_itself_at_the_end(visit, local_url):
    page = visit(f"{local_url}decide.html?sampler.draws=1900&sampler.speed=200")
    sampler = page.locator("#sampler")
    expect(sampler.locator(".status")).to_contain_text("1,900 draws")
    press(page, "Play")
    expect(sampler.locator(".status")).to_contain_text("2,000 draws")
    expect(sampler.get_by_role("button", name="Play")).to_be_disabled()
    expect(sampler.locator(".status")).to_have_attribute("aria-live", "polite")


def test_the_contents_menu_lists_every_lesson_and_closes_on_escape(visit, local_url):
    page = visit(f"{local_url}globe.html")
    page.locator(".menu summary").press("Enter")
    expect(page.locator(".menu a")).to_have_count(sum(bool(each.number) for each in discover()))
    page.keyboard.press("Tab")
    page.keyboard.press("Escape")
    expect(page.locator(".menu ol")).to_be_hidden()
    expect(page.locator(".menu summary")).to_be_focused()


def test_the_audit_can_fail(visit, local_url, audit):
    page = visit(f"{local_url}globe.html")
    page.evaluate("document.querySelector('label[for=globe-prior]').remove()")
    with pytest.raises(AssertionError, match="select-name"):
        audit(page)


def test_the_lesson_in_the_manual_works_once_published(visit, publish, tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "lessons.md").read_text("utf-8")
    (tmp_path / "coin").mkdir()
    for name, pattern in ("lesson.py", "```python\n(.*?)```"), ("lesson.md", "````\\w+\n(.*?)````"):
        (tmp_path / "coin" / name).write_text(re.search(pattern, manual, re.DOTALL)[1], "utf-8")
    page = visit(publish(tmp_path)[1] + "coin.html")
    press(page, "Heads", "Heads")
    expect(status(page)).to_have_text("The mean is 0.75.")
