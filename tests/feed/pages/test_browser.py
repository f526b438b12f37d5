"""The dashboard in a real Chromium, against a real process."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.rig.agent import key
from tests.rig.background import eventually

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on the PATH")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser, product):
    """Opens a link in a new window, in which no script may fail and nothing may break the policy."""
    contexts, faults = [], []

    def open_link(link=None, **options):
        contexts.append(browser.new_context(base_url=product.url, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.goto(link or product.command("link", "--url", product.url).strip())
        if "token=" in page.url:  # a link that no longer works leads to the sign-in form
            page.get_by_role("button", name="Sign in as").click()
            page.wait_for_url("/")
        return page

    yield open_link
    for context in contexts:
        context.close()
    assert faults == []


def is_live(page):
    expect(page.locator("#pulse")).to_have_text("Live")


def test_the_printed_link_signs_in_once_and_a_password_works_after_that(product, visit):
    link = re.search(r"http\S+token=\S+", product.log.read_text())[0]
    page = visit(link)
    expect(page.get_by_role("heading", name="Connect an agent")).to_be_visible()
    page.locator(".account summary").click()
    page.get_by_role("link", name="Set a password").click()
    for box in page.locator("input[type=password]").all():
        box.fill("a long enough phrase")
    page.get_by_role("button", name="Save password").click()
    expect(page.get_by_text("Your password is saved.")).to_be_visible()

    page = visit(link)
    expect(page.get_by_text("already used")).to_be_visible()
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill("a long enough phrase")
    page.keyboard.press("Enter")
    is_live(page)
    assert product.log.read_text().count(link.partition("token=")[2]) == 1


def test_a_turn_is_followed_live_without_a_request_or_losing_focus(product, visit):
    page, requests = visit(), []
    is_live(page)
    page.on("request", lambda request: requests.append(request.url))
    turn = product.ask("Read <b>this</b>", agent="narrated")
    title = page.locator("#running").get_by_role("link", name=turn.text)
    title.focus()
    newer = product.ask()
    turn.tool(title="Read the notes")
    expect(page.locator("#running")).to_contain_text(newer.text)
    expect(page.locator("#running")).to_contain_text("Checking the notes")
    expect(title).to_be_focused()
    assert requests == []
    page.keyboard.press("Enter")
    expect(page.locator("#draft")).to_contain_text("Clawing…")
    turn.answer()
    expect(page.locator("#deliveries")).to_contain_text("Landed")
    expect(page.locator("#draft")).to_have_count(0)


def test_a_dropped_socket_says_so_then_reconnects_and_catches_up(product, visit):
    page = visit()
    is_live(page)
    product.process.kill()
    expect(page.get_by_text("Connection lost")).to_be_visible()
    page.context.set_offline(True)
    product.start()
    missed = product.ask("Asked meanwhile")
    page.context.set_offline(False)
    expect(page.locator("#running")).to_contain_text(missed.text)
    expect(page.get_by_text("Connection lost")).to_be_hidden()


def test_a_socket_that_goes_silent_is_not_called_live(visit):
    page, sockets = visit(), []

    def first_one_hangs(route):
        sockets.append(route)
        if len(sockets) == 1:
            route.send("")

    page.clock.install()
    page.route_web_socket(re.compile("/ws/"), first_one_hangs)
    page.reload()
    is_live(page)
    page.clock.fast_forward(21_000)
    expect(page.get_by_text("Connection lost")).to_be_visible()
    assert eventually(lambda: page.evaluate("true") and len(sockets) > 1)
    sockets[-1].send("")
    is_live(page)


def test_a_user_is_pushed_only_what_was_granted_and_loses_it_at_once(product, visit):
    agent = key()
    first, admin = product.ask("Granted", agent=agent), visit()
    admin.goto("/admin/auth/user/add/")
    admin.get_by_label("Username").fill("desk")
    admin.locator("#id_grants-0-agent").select_option(label=agent)
    admin.get_by_role("button", name="Save").click()
    page = visit(admin.locator("#secret").inner_text())
    is_live(page)
    product.ask("Hidden")
    second = product.ask("Granted too", agent=agent)
    expect(page.locator("#running")).to_contain_text(second.text)
    assert "Hidden" not in page.content()

    admin.get_by_role("link", name="Done").click()
    admin.get_by_role("link", name="desk").click()
    admin.locator("#id_grants-0-DELETE").check()
    admin.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_text("You have not been granted anything yet")).to_be_visible()
    assert first.text not in page.content()


def test_a_delivery_that_fails_while_its_page_is_open_can_be_retried(product, visit):
    turn, page = product.ask(), visit()
    page.goto(f"/turns/{turn.status()['id']}")
    is_live(page)
    turn.send("reply.reported", text="Here it is.", outcome="failed")
    page.get_by_role("button", name="Retry").click()
    expect(page.locator("#deliveries")).to_contain_text("Landed")


def test_a_search_is_kept_in_the_address_and_stays_live(product, visit):
    word, page = key(), visit()
    page.goto("/history")
    is_live(page)
    page.keyboard.press("/")
    page.keyboard.type(word)
    expect(page).to_have_url(f"/history?q={word}")
    product.ask("Unrelated")
    product.ask(word)
    expect(page.locator("a.title")).to_have_text([re.compile(word)])
    expect(page.get_by_text("Connection lost")).to_be_hidden()


# The elements whose content is wider than they are, and is not cut short with an ellipsis.
OVERFLOWING = """() => [...document.querySelectorAll("html, .card, .results, .secret pre")]
    .filter((element) => element.scrollWidth > element.clientWidth + 1).map((element) => element.className)"""


def test_every_page_fits_its_window_and_shows_its_viewers_time(product, visit):
    long, agent = "W" * 200, "A" * 100
    chat = {"platform": "discord", "channel": product.channel(), "name": long}
    turn = product.ask(long, agent=agent, fields={"at": "2026-01-05T10:00:00Z", "chat": chat, "sender_name": long})
    turn.tool(title=long, ok=False, error=long)
    turn.send("subagent.spawned", subagent="a", task=long)
    turn.send("reply.reported", text=long, outcome="failed", error=long)
    product.configure(f"/agents/{agent}", utility_model=agent)
    product.send(
        {"type": "job.scheduled", "job": "long", "name": long, "cron": "0 9 * * *", "tz": "America/Buenos_Aires"},
        {"type": "job.finished", "job": "long", "ok": True, "delivery": "failed", "delivery_error": long},
    )
    page = visit(timezone_id="Asia/Tokyo", locale="en-US")
    page.goto("/jobs")
    page.get_by_role("link", name=long).click()
    run = page.locator("#runs a.title").get_attribute("href")
    own = f"/turns/{turn.status()['id']}"
    lists = "/", "/incidents", "/history", "/subagents", "/jobs", "/insights"
    admin = (f"/admin/lifecycle/{rest}/" for rest in ("channel", "channel/add", "agent", "token", "job"))
    overflowing = {}
    for path in (*lists, *admin, page.url, run, f"{own}/conversation", own):
        page.goto(path)
        for width in (360, 1280):
            page.set_viewport_size({"width": width, "height": 700})
            if found := page.evaluate(OVERFLOWING):
                overflowing[path, width] = found
    assert overflowing == {}
    expect(page.locator(".head time")).to_have_text("Jan 5, 19:00")


def test_a_phone_shows_a_whole_secret_and_each_channels_id(product, visit):
    turn, page = product.ask(), visit(viewport={"width": 360, "height": 700})
    page.goto("/admin/lifecycle/token/add/")
    page.get_by_label("Name").fill(key())
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#secret")).to_be_visible()
    assert page.evaluate(OVERFLOWING) == []
    page.goto(f"/admin/lifecycle/channel/?q={turn.channel}")
    expect(page.locator(".field-key")).to_be_visible()


def test_a_phone_shows_when_a_job_is_due_in_local_time(product, visit):
    product.send({"type": "job.scheduled", "job": key(), "name": "Renewal", "anchor": "2999-01-05T10:00:00Z"})
    page = visit(viewport={"width": 360, "height": 700}, timezone_id="Asia/Tokyo", locale="en-US")
    page.goto("/jobs")
    expect(page.get_by_text("Jan 5, 19:00")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_double_click_still_shows_the_secret(product, visit):
    page = visit()
    page.goto("/admin/lifecycle/token/add/")
    page.get_by_label("Name").fill(key())
    page.evaluate("""async () => {
        const save = document.querySelector("[name=_save]");
        save.click();
        await new Promise((resolve) => setTimeout(resolve));
        save.click();
    }""")
    expect(page.locator("#secret")).to_contain_text("ocw_")


def test_a_channel_is_granted_through_a_search(product, visit):
    turn, page = product.ask(), visit()
    page.goto("/admin/auth/user/add/")
    page.get_by_label("Username").fill(name := key())
    page.locator("#grants-0 .select2-selection").click()
    page.get_by_role("searchbox").fill(turn.channel)
    page.locator(".select2-results").get_by_text(turn.channel).click()
    page.get_by_role("button", name="Save").click()
    page.get_by_role("link", name="Done").click()
    expect(page.get_by_role("row", name=name)).to_contain_text("Any agent in")


def test_a_filter_changed_while_the_server_is_away_is_applied_when_it_is_back(product, visit):
    wanted, page = product.ask(key()), visit(viewport={"width": 360, "height": 400})
    product.ask("Unrelated")
    page.goto("/history")
    is_live(page)
    product.process.kill()
    with page.expect_event("requestfailed", lambda request: "q=" in request.url):
        page.get_by_label("Search").fill(wanted.text)
    page.evaluate("scrollTo(0, 9999)")
    expect(page.get_by_text("Connection lost")).to_be_in_viewport()
    product.start()
    is_live(page)
    assert page.locator("a.title").all_inner_texts() == [wanted.text]


def test_a_filter_changed_after_the_session_ended_leads_to_the_sign_in_form(visit):
    page = visit()
    page.goto("/history")
    is_live(page)
    page.context.clear_cookies()
    page.get_by_label("Search").fill("notes")
    expect(page.get_by_label("Username")).to_be_visible()


def test_retry_works_after_a_sign_in_in_another_tab(product, visit):
    turn, page = product.ask(), visit()
    turn.send("reply.reported", text="Here it is.", outcome="failed")
    page.goto(f"/turns/{turn.status()['id']}")
    other = page.context.new_page()
    other.goto(product.command("link", "--url", product.url).strip())
    other.get_by_role("button", name="Sign in as").click()
    other.wait_for_url("/")
    page.get_by_role("button", name="Retry").click()
    expect(page.locator("#deliveries")).to_contain_text("Landed")


def test_a_first_visit_to_insights_names_the_viewers_zone(visit):
    page = visit(timezone_id="Asia/Tokyo")
    page.context.clear_cookies(name="zone")
    # A busy browser opens the socket before it has stored the cookie. This one never stores it.
    page.add_init_script("Object.defineProperty(document, 'cookie', { get: () => '', set() {} })")
    page.goto("/insights")
    expect(page.get_by_text("on the clock of Asia/Tokyo")).to_be_visible()


def test_the_api_page_begins_with_events_and_leads_back_to_the_dashboard(visit):
    page = visit()
    page.locator(".account summary").click()
    page.get_by_role("link", name="API reference").click()
    expect(page.locator(".opblock-tag").first).to_have_attribute("data-tag", "events")
    page.get_by_role("link", name="Back to the dashboard").click()
    is_live(page)


def test_a_phone_shows_the_state_of_a_token_and_of_a_webhook_whatever_their_length(product, visit):
    product.command("token", "x" * 100, "--scope", "read")
    hook = product.admin.post("/webhooks", json={"url": f"http://127.0.0.1:1/{'y' * 200}", "enabled": False})
    assert hook.status_code == 201
    page = visit(viewport={"width": 360, "height": 700})
    for path in ("/admin/lifecycle/token/", "/admin/feed/webhook/"):
        page.goto(path)
        boxes = [cell.bounding_box() for cell in page.locator(".field-state").all()]
        assert boxes and all(box["x"] + box["width"] <= 360 for box in boxes), path
