"""The live page in real Chromium."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.logs import PiLog
from tests.support.processes import program

MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=30_000)


@pytest.fixture
def running(processes):
    return processes.collector()


@pytest.fixture
def page(running):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium")).new_page()
        surprises = []
        page.on("pageerror", lambda error: surprises.append(error))
        page.on("dialog", lambda dialog: surprises.append(dialog.message))
        page.on("console", lambda message: "Content Security" in message.text and surprises.append(message.text))
        page.on("request", lambda request: request.url.startswith(running.url) or surprises.append(request.url))
        page.goto(running.url)
        yield page
        assert surprises == []


def test_it_goes_from_empty_to_worst_first_by_itself(home, running, page):
    expect(page.get_by_role("heading", name="No agent logs found yet")).to_be_visible()
    first = PiLog(home, "first", project="shop").ask().reply(100)
    PiLog(home, "second", project="books").ask().reply(6_000)
    expect(page.locator(".card .head .badge")).to_have_text(["warn", "ok"])
    first.reply(13_000, stop="length")
    expect(page.locator(".card h2")).to_have_text(["m1 in shop", "m1 in books"])
    for words in ("critical", "Latest block: 13,000 chars", "Switch model", "cut off", "12K"):
        expect(page.locator(".card").first).to_contain_text(words)
    expect(page).to_have_title("CRITICAL · overthink")
    running.post("/api/progress", json={"agent": "pi", "session": "second", "model": "m1", "chars": 700})
    expect(page.locator(".thinking")).to_contain_text("700 chars so far")
    running.stop()
    expect(page.get_by_role("status")).to_have_text("Collector not reachable")


def test_names_from_a_log_stay_text_in_every_view(home, page):
    log = PiLog(home, f"a/b#?&{MARKUP}", project=MARKUP).ask().reply(100, model=MARKUP).reply(tokens=900, model=MARKUP)
    log.ask().reply(9_000, model=MARKUP)
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator(".title code")).to_have_text(log.id)
    expect(page.locator(".timeline rect")).to_have_count(3)
    expect(page.locator("tbody tr")).to_contain_text(["100", "9,000"])
    assert page.locator("main img").count() == 0
    page.get_by_role("link", name="Models").click()
    expect(page.locator("figcaption")).to_contain_text("p50 100 · p95 9,000")
    expect(page.locator("tbody th").first).to_contain_text("<img-src=x-onerror=alert(1)>too few to compare")
    assert page.locator("main img").count() == 0


def test_a_session_is_muted_by_keyboard_and_keeps_the_focus_as_it_moves(home, running, page):
    PiLog(home, "other").ask().reply(6_000)
    log = PiLog(home, "noisy", project="noisy").ask().reply(100)
    expect(page.locator(".card .head .badge")).to_have_text(["warn", "ok"])
    page.get_by_role("link", name="noisy").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", pressed=True)).to_have_text("Muted")
    log.reply(9_000)
    expect(page.locator(".card .head .badge")).to_have_text(["alert", "warn"])
    expect(page.get_by_role("button", pressed=True)).to_be_focused()
    assert running.metrics()("session_silenced_level", session="noisy") == 3
    page.keyboard.press("Space")
    running.wait_metric("session_silenced_level", 2, session="noisy")
    log.reply(13_000)
    running.wait_metric("notifications_total", 2)
    assert running.pings == ["WARN", "CRITICAL"]


def test_the_theme_follows_the_system_until_one_is_chosen(page):
    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    light = background()
    page.emulate_media(color_scheme="dark")
    dark = background()
    page.emulate_media(color_scheme="light")
    page.get_by_role("button", name="Theme").click()
    page.reload()
    assert background() == dark != light


def test_a_link_to_an_unknown_session_says_so(running, page):
    page.goto(f"{running.url}/#/session/pi/gone")
    expect(page.locator("main")).to_contain_text("no such session")
