import re

import pytest
from playwright.sync_api import expect

MODEL = """# Which page sells more?
sales ~ Binomial(visitors, p[variant])
p[variant] ~ Beta(1, 1)
action pick[variant]: 1000 * p[variant]"""
MESSY = (
    "Ventes de la semaine\r\n\r\n Variant ;Visitors;Sales;Marge\r\n"
    "<script>é</script>;1000;120;1,5\r\n;;;\r\nancienne ;1000;100;2,25\r\nancienne;40;;1,5\r\n"
).encode("utf-16")


def settled(page, state="done"):
    expect(page.locator("#report")).to_have_attribute("data-state", state)


def downloaded(page, press, folder):
    with page.expect_download() as download:
        press()
    download.value.save_as(path := folder / download.value.suggested_filename)
    return path


@pytest.fixture
def page(visit, local_url):
    page = visit(f"{local_url}workbench")
    settled(page)
    return page


def test_a_messy_file_becomes_a_downloaded_report(page, visit, audit, tmp_path):
    page.get_by_label("Model", exact=True).fill(MODEL)
    page.set_input_files("#file", {"name": "<b>.csv", "mimeType": "text/csv", "buffer": MESSY})
    expect(page.locator("#problem")).to_contain_text(re.compile("row 7 .*--drop-missing"))
    expect(page.locator("#columns")).to_contain_text("numbers, 1.5 to 2.25")
    audit(page)
    page.get_by_label("Leave out rows with missing values").check()
    settled(page)
    expect(page.locator(".choice")).to_contain_text("<script>é</script>")
    assert page.locator("main script, main b").count() == 0
    audit(page)
    assert downloaded(page, page.locator("#save-model").click, tmp_path).read_text() == MODEL
    report = visit(downloaded(page, page.locator("#save-report").click, tmp_path).as_uri())
    assert report.title() == "Which page sells more?"
    assert "92.3%" in report.inner_text("#answer")  # P(Beta(121, 881) > Beta(101, 901))
    assert "Left out 1 row" in report.inner_text("#answer")


def test_it_works_by_keyboard_and_an_error_points_at_its_line(page, tmp_path):
    def tab_to(selector):
        for _ in range(25):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus").count():
                return
        pytest.fail(f"Tab never reaches {selector}")

    tab_to("#model")
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type("sales ~ Binomial(visitors, p)\np ~ Bta(1, 1)")
    expect(page.locator("#problem")).to_contain_text("Did you mean Beta?")
    expect(page.locator("#lines .faulty")).to_have_text("p ~ Bta(1, 1)")
    expect(page.locator("#save-report")).to_have_attribute("aria-disabled", "true")
    tab_to("#problem button")
    page.keyboard.press("Enter")
    page.keyboard.type("p ~ Beta(2, 7)")
    tab_to("#save-report")
    report = downloaded(page, lambda: page.keyboard.press("Enter"), tmp_path)
    assert "p ~ Beta(2, 7)" in report.read_text("utf-8")


def test_a_reload_loses_nothing_and_an_example_can_be_undone(page):
    page.fill("#model", MODEL)
    page.click("#options summary")
    page.fill("#where", "visitors > 50")
    drop = """(bytes) => {
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File([new Uint8Array(bytes)], "week.csv"));
      document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    page.evaluate(drop, list(MESSY))
    expect(page.locator("#report header")).to_contain_text("2 rows of week.csv")
    page.get_by_label("Prior 1").fill("50%")
    page.reload()
    expect(page.locator("#report header")).to_contain_text("2 rows of week.csv")
    assert page.get_by_label("Prior 1").input_value() == "50%"
    page.click("#load")
    expect(page.locator("#report header")).to_contain_text("ab_test.csv")
    page.click("#undo")
    expect(page.locator("#report header")).to_contain_text("2 rows of week.csv")
    assert page.input_value("#model") == MODEL


def test_a_newer_edit_supersedes_a_slow_fit(page):
    page.fill("#pasted", "g,y\n" + "\n".join(f"{i // 3},{i * i % 17}" for i in range(900)))
    page.fill("#model", "y ~ Cauchy(m[g], s[g])\nm[g] ~ Cauchy(0, 9)\ns[g] ~ Gamma(9, 1)")
    expect(page.locator("#columns")).to_contain_text("900 rows")
    settled(page, "fitting")
    page.fill("#model", "# The quick one\ny ~ Normal(m, 5)\nm ~ Normal(0, 10)")
    settled(page)
    expect(page.locator("#report header")).to_contain_text("The quick one")


def test_a_file_past_the_limit_is_refused_before_it_is_sent(page, tmp_path):
    with (path := tmp_path / "big.csv").open("wb") as file:
        file.truncate(50_000_001)
    sent = len(page.requested)
    page.set_input_files("#file", path)
    expect(page.locator("#problem")).to_contain_text("limit of 50 MB")
    assert len(page.requested) == sent


def test_the_calculator_updates_twice(page):
    shown = page.locator("#calculated")
    expect(shown).to_contain_text("posterior 66.7%")
    page.click("#again")
    expect(shown).to_contain_text("posterior 97.3%")  # odds of 1/9 × 18 × 18
    page.click("#add")
    expect(page.get_by_label("Hypothesis 3")).to_be_focused()
