"""Walks through the dashboard in Chromium, by keyboard. The server holds two reviews of a hostile draft."""

import shutil
import sys

from playwright.sync_api import expect, sync_playwright

url, key, hostile = sys.argv[1:]


def press(page, target):
    """Tabs to a control and presses Enter, as someone without a mouse would."""
    for _ in range(60):
        if target.evaluate("element => element === document.activeElement"):
            with page.expect_navigation():
                page.keyboard.press("Enter")
            assert page.locator("script, main img").count() == 0
            assert page.title().endswith("Remand")
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), f"{page.url} overflows"
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"the keyboard cannot reach {target}")


with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-quic"])
    page = browser.new_page()
    faults = []
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
    page.on("console", lambda message: message.type != "error" or faults.append(message.text))

    def link(name):
        return page.get_by_role("link", name=name).first

    def button(name):
        return page.get_by_role("button", name=name).first

    page.goto(url)
    page.get_by_label("API key").fill(key)
    press(page, button("Sign in"))
    assert page.evaluate("document.cookie") == ""

    expect(page.get_by_role("img", name="Runs over time")).to_be_visible()
    expect(page.get_by_role("img", name="draft 2 0%")).to_be_visible()
    expect(page.get_by_role("row", name="a/one").first).to_contain_text("transient 1")
    expect(page.locator(".advice")).to_contain_text("Too few runs to say")
    shades = set()
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        shades.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(shades) == 2

    page.set_viewport_size({"width": 390, "height": 800})
    press(page, link("1h"))
    press(page, link("Runs"))
    press(page, link("run_"))
    expect(page.locator(".draft").first).to_contain_text("<script>document.title='pwned'</script>")
    expect(page.locator(".draft mark").last).to_have_text("The crew size was 6.")
    expect(page.locator(".reasons blockquote").last).to_contain_text("The crew size was 4.")

    press(page, link("Review 2"))
    press(page, link("State the crew size."))
    assert page.get_by_label("Answer").input_value() == hostile
    press(page, button("Approve draft 2"))
    assert page.locator("#answer").text_content() == hostile
    press(page, link("Next in the queue"))
    page.get_by_label("Answer").fill("It was\n4.")
    press(page, button("Use this answer"))
    press(page, link("Review"))
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()

    press(page, link("Try the judge"))
    press(page, button("Judge"))
    expect(page.locator(".draft mark")).to_have_text("It carried a crew of 6.")
    page.get_by_label("Checks").fill("{oops")
    press(page, button("Judge"))
    expect(page.get_by_role("alert")).to_contain_text("not JSON")

    with page.expect_navigation():
        button("Sign out").click()
    expect(page.get_by_label("API key")).to_be_visible()
    # The console also mentions the sign-in page's 401 and the refused form's 400.
    assert all("status of 400" in fault or "status of 401" in fault for fault in faults), faults
