"""Plays one scene on the dashboard in Chromium, by keyboard. `browser.rs` has made the runs that it needs."""

import json
import os
import re
import shutil
import subprocess
import sys
import urllib.request

from playwright.sync_api import expect, sync_playwright

url, scene, *arguments = sys.argv[1:]
KEY = "key-of-ann"
PHONE = {"width": 390, "height": 800}


def press(target):
    """Tabs to a control and presses Enter, as someone without a mouse would."""
    for _ in range(60):
        if target.evaluate("element => element === document.activeElement"):
            with page.expect_navigation():
                page.keyboard.press("Enter")
            assert page.locator("script, main :not(.narrow) > img").count() == 0
            assert page.title().endswith("Remand")
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), f"{page.url} overflows"
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"the keyboard cannot reach {target}")


def link(name):
    return page.get_by_role("link", name=name).first


def button(name):
    return page.get_by_role("button", name=name).first


def row(text):
    return page.locator("tbody tr", has_text=text).first


def card(heading):
    return page.locator(".card", has=page.get_by_role("heading", name=heading))


def figure(name):
    return page.locator(".figures .card", has=page.get_by_text(name, exact=True)).locator("dd")


def expect_listed(*ids):
    expect(page.locator("tbody .id")).to_have_text(list(ids))


def expect_on_screen(target):
    box = target.bounding_box()
    assert box["x"] >= 0 and box["x"] + box["width"] <= page.viewport_size["width"], f"{target} is off screen"


def sign_in(key=KEY):
    page.get_by_label("API key").fill(key)
    press(button("Sign in"))


def visit(path):
    page.goto(url + path)
    if page.get_by_label("API key").count():
        sign_in()


def forget_session():
    """Leaves the browser with a cookie that the server does not know, as a restart does."""
    page.context.add_cookies([{**page.context.cookies()[0], "value": "0" * 32}])


def every_page(hostile):
    visit("/")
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

    page.set_viewport_size(PHONE)
    press(link("1h"))
    press(link("Runs"))
    press(link("run_"))
    expect(page.locator(".draft").first).to_contain_text("<script>document.title='pwned'</script>")
    expect(page.locator(".draft mark").last).to_have_text("The crew size was 6.")
    expect(page.locator(".reasons blockquote").last).to_contain_text("The crew size was 4.")

    press(link("Review 2"))
    press(link("State the crew size."))
    assert page.get_by_label("Answer").input_value() == hostile
    press(button("Approve draft 2"))
    assert page.locator("#answer").text_content() == hostile
    press(link("Next in the queue"))
    page.get_by_label("Answer").fill("It was\n4.")
    press(button("Use this answer"))
    press(link("Review"))
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()

    press(link("Try the judge"))
    press(button("Judge"))
    expect(page.locator(".draft mark")).to_have_text("It carried a crew of 6.")
    page.get_by_label("Checks").fill("{oops")
    press(button("Judge"))
    expect(page.get_by_role("alert")).to_contain_text("not JSON")

    with page.expect_navigation():
        button("Sign out").click()
    expect(page.get_by_label("API key")).to_be_visible()


def shared_wait(run):
    visit(f"/runs/{run}")
    expect(row("shared_retry_after")).to_contain_text("the provider had asked another run to wait")
    expect(page.locator(".facts")).to_contain_text(re.compile(r"of which [\d.]+ m?s waiting"))


def causes(answered, failed):
    page.set_viewport_size(PHONE)
    visit("/")
    expect(figure("Failed")).to_have_text(["50%", "1 failed run"])
    expect_on_screen(row("b/two").get_by_text("auth"))
    press(link("1 failed run"))
    expect_listed(failed)
    expect(link("period 1h")).to_be_visible()
    expect(row(failed).locator(".models li")).to_have_text(["a/one quota", "b/two auth"])
    for word in ("failed", "quota", "auth"):
        expect_on_screen(row(failed).get_by_text(word, exact=True))
    press(link(failed))
    expect(page.locator(".heading")).to_contain_text("No model answered")
    expect_on_screen(row("b/two").get_by_text("auth", exact=True))
    expect_on_screen(row("b/two").get_by_text("HTTP 401"))

    visit("/?period=7d")
    for target in page.locator("main a[href^='/runs']").all():
        assert "period=7d" in target.get_attribute("href")
    press(card("Why runs stopped").get_by_role("link", name="quota"))
    expect_listed(failed)

    visit("/?model=b/two")
    press(link("List the runs that asked this model"))
    expect_listed(failed, answered)
    expect(row(answered).locator(".models li")).to_have_text(["a/one quota", "b/two answered"])


def restart(review):
    visit(f"/review/{review}")
    page.get_by_label("Answer").fill('It was "4" &\n<no> more.')
    forget_session()
    press(button("Use this answer"))
    sign_in("a wrong key")
    expect(page.get_by_role("status")).to_contain_text("What you wrote is kept")
    sign_in()
    expect(page.locator("#answer")).to_contain_text("<no> more.")

    press(link("Try the judge"))
    page.get_by_label("Answer").fill("It carried a crew of 9.")
    forget_session()
    press(button("Judge"))
    sign_in()
    expect(page.locator(".draft mark")).to_have_text("It carried a crew of 9.")

    forget_session()
    press(button("Sign out"))
    sign_in()
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()


def slips(corrected, untouched, rejected):
    visit(f"/review/{corrected}")
    page.get_by_label("Answer").fill("It was 4.")
    page.get_by_label("Note").fill("Checked the log.")
    press(button("Reject"))
    expect(page.get_by_role("alert")).to_contain_text("Rejecting would discard it")
    press(button("Go back and edit"))
    expect(page.get_by_label("Answer")).to_have_value("It was 4.")
    press(button("Approve draft 2"))
    expect(page.get_by_role("alert")).to_contain_text("Approving draft 2 would discard it")
    press(button("Use my answer"))
    expect(card("Decision")).to_contain_text("Checked the log.")

    visit(f"/review/{untouched}")
    press(button("Use this answer"))
    expect(page.get_by_role("alert")).to_contain_text("draft 2 unchanged")
    press(button("Approve draft 2 anyway"))
    visit("/")
    expect(card("Reviewers' decisions")).to_contain_text("1 waiting")

    # The first click of two is saved, and the browser shows the reply to the second.
    visit(f"/review/{rejected}")
    assert page.request.post(page.url, form={"choice": "reject"}).ok
    press(button("Reject"))
    expect(card("Decision")).to_contain_text("The run has no answer.")
    expect(page.get_by_role("alert")).to_have_count(0)

    visit("/")
    expect(card("Reviewers' decisions").locator("li")).to_have_text(["approved1", "edited1", "rejected1"])


def texts(called, queued):
    page.set_viewport_size(PHONE)
    visit("/review")
    expect_on_screen(row("Yes please").get_by_text("pending"))
    press(link("Yes please"))
    assert page.url.endswith(queued)
    turns = ["userWho flew?", "assistantShall I look up the crew?", "userYes please"]
    expect(page.get_by_role("region", name="Conversation").locator("li")).to_have_text(turns)

    for label in ("user=u7 & co", "ticket=12"):
        visit(f"/runs/{called}")
        press(link(label))
        expect_listed(called)
    press(link(called))
    expect(page.locator(".call")).to_have_text('Calls refund{"order":"<A-17>"}')
    expect(page.get_by_text("It is empty")).to_have_count(0)
    press(link("unnamed-"))
    assert "/runs?key=unnamed-" in page.url
    expect(page.locator("tbody tr")).to_have_count(3)


def prices():
    visit("/")
    priced = "Only some runs have prices. 1 priced answer: 100 tokens each, at a cost of 0.100"
    expect(figure("Tokens per accepted answer")).to_have_text(["1,700", priced])


def trials():
    def judge(answer, evidence):
        page.get_by_label("Answer").fill(answer)
        page.get_by_label("Evidence").fill(evidence)
        press(button("Judge"))
        return page.get_by_role("list", name="Not checked")

    visit("/judge")
    expect(judge("The moon is cheese.", "")).to_contain_text("There was no evidence")
    expect(page.locator(".judged .badge")).to_have_text("partly checked")
    expect(page.locator(".judged .accepted")).to_have_count(0)
    expect(page.get_by_role("list", name="Checked", exact=True)).to_contain_text("it is not empty")
    expect(judge("Die Besatzung bestand aus 4 Personen.", "The crew size was 4.")).to_contain_text("not in English")
    expect(judge("The crew size was 6.", "The crew size was 4.")).not_to_contain_text("not in English")

    visit("/")
    expect(figure("Runs").first).to_have_text("1")
    expect(figure("Accepted").first).to_have_text("100%")
    expect(card("Keys").locator("td")).to_contain_text(["1", "100%", "3"])
    press(link("accepted 1"))
    expect(page.locator("tbody tr")).to_have_count(1)
    visit("/")
    press(card("Judgements").get_by_role("link", name="3"))
    expect(page.locator("tbody tr")).to_have_count(3)


def first_request():
    page.set_viewport_size(PHONE)
    visit("/")
    expect(page.get_by_text(f"{url}/v1", exact=True)).to_be_visible()
    command = page.locator("pre").inner_text()
    assert command.startswith(f"curl {url}/")
    subprocess.run(["sh", "-c", command], env={**os.environ, "KEY": KEY}, check=True)
    page.reload()
    expect(figure("Accepted").first).to_have_text("100%")


def running_stream():
    body = {"model": "a/one", "stream": True, "messages": [{"role": "user", "content": "State the crew size."}]}
    with urllib.request.urlopen(f"{url}/v1/chat/completions", json.dumps(body).encode()) as stream:
        run = stream.headers["x-remand-id"]
        visit(f"/runs?id={run}")
        expect(card("Not recorded yet")).to_contain_text("may still be going")
        assert "may still be going" in page.request.get(f"{url}/v1/runs/{run}").text()
    for _ in range(50):
        if link("Look again").count():
            press(link("Look again"))
    expect(page.get_by_role("heading", name=run)).to_be_visible()
    visit(f"/runs/run_{'0' * 28}")
    expect(card("Nothing here")).to_contain_text("may have expired")


with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-quic"])
    page = browser.new_page()
    faults = []
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
    page.on("console", lambda message: message.type != "error" or faults.append(message.text))
    globals()[scene](*arguments)
    # The console also mentions a refused form's 400, the sign-in page's 401 and an unknown run's 404.
    assert all(re.search("status of 40[014]", fault) for fault in faults), faults
