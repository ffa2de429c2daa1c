"""The try-it page, in a browser."""

import shutil

import pytest

api = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium")
expect = api.expect
expect.set_options(timeout=30_000)

MARKUP = '<img src=x onerror="window.broken=1"><script>window.broken=1</script> & <b>bold</b>'
TOKEN = "a-token-for-these-tests"
PHONE = {"width": 360, "height": 640}


@pytest.fixture(scope="module")
def browser():
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    errors = []
    with browser.new_context(has_touch=True) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert not errors


@pytest.fixture
def client(serve):
    return serve()


def post(client, *articles):
    client.post("/articles", json={"articles": articles}).raise_for_status()


def shows(page, client, **body):
    """Waits until the page has the server's list for a request, and returns its ids."""
    ids = [article["id"] for article in client.post("/recommend", json={"diversity": 0, **body}).json()["articles"]]
    expect(page.locator("#list[aria-busy=false] .id")).to_have_text(ids)
    return ids


def test_markup_stays_text(page, client):
    post(client, {"id": "<b>A</b>", "title": MARKUP, "category": "<i>x</i>"}, {"id": "B", "title": f"{MARKUP} too"})
    page.goto(str(client.base_url))
    page.get_by_label("Search").fill("onerror")
    expect(page.locator("#found .title")).to_have_text([f"{MARKUP} too", MARKUP])
    page.locator("#found .title").last.click()
    shows(page, client, history=["<b>A</b>"])
    expect(page.locator("#read .title")).to_have_text([MARKUP])
    expect(page.locator("#list .because").first).to_have_text(f"Because you read {MARKUP}")
    assert page.locator("main :is(img, script, b, i)").count() == 0
    assert page.evaluate("window.broken") is None


def test_choices_and_settings_outlast_reload_and_back(page, client):
    with page.expect_request("**/recommend") as request:
        page.goto(str(client.base_url))
    assert request.value.post_data_json["diversity"] == 0  # left out, it would be 0.5 for this stranger
    read, blocked, *_, pinned = shows(page, client)
    page.locator("#list li").nth(1).get_by_text("Block").click()
    shows(page, client, block=[blocked])
    page.locator(f"#found [data-id={pinned}]").get_by_text("Pin", exact=True).click()
    page.locator(f"#found [data-id={read}] .title").click()
    page.get_by_label("Diversity").fill("0.7")
    page.get_by_label("Per category").select_option("1")
    page.get_by_label("Search").fill(read)
    asked = {"history": [read], "pin": [pinned], "block": [blocked], "diversity": 0.7}
    assert shows(page, client, **asked, max_per_category=1)[0] == pinned
    titles = page.locator(":is(#read, #pin, #block) .title")
    before = titles.all_text_contents()

    page.reload()
    shows(page, client, **asked, max_per_category=1)
    expect(titles).to_have_text(before)
    expect(page.locator("#list li").first.get_by_role("button", pressed=True)).to_have_text("Pin")
    expect(page.get_by_label("Search")).to_have_value(read)
    page.goto(f"{client.base_url}/health")
    page.go_back()
    shows(page, client, **asked, max_per_category=1)
    page.go_back()
    shows(page, client, **asked)
    expect(page.get_by_label("Per category")).to_have_value("")

    page.locator("#pin").get_by_text("Remove").click()
    shows(page, client, **{**asked, "pin": []})
    page.get_by_text("Start again").click()
    shows(page, client, diversity=0.7)
    assert len(before) == 3


def test_a_wrong_token_is_said_to_be_wrong(page, serve):
    client = serve(token=TOKEN)
    client.headers["Authorization"] = f"Bearer {TOKEN}"
    page.goto(str(client.base_url))
    for token, message in ("wrong", "refused"), ("", "Enter"), ("令牌", "refused"):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text(message)
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    shows(page, client)
    page.reload()
    shows(page, client)
    expect(page.locator("#trouble")).to_be_hidden()


@pytest.mark.parametrize("fail", [lambda route: route.abort(), lambda route: route.fulfill(status=502, body="<html>")])
def test_an_outage_is_in_view_on_a_phone_and_ends_by_itself(page, client, fail):
    page.set_viewport_size(PHONE)
    page.goto(f"{client.base_url}/#read=N1")
    shows(page, client, history=["N1"])
    page.route("**/recommend", fail)
    page.locator("#found [data-id=N4] .title").tap()
    expect(page.get_by_role("alert")).to_have_text("The server does not answer. Trying again…")
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
    expect(page.locator("#list li")).to_have_count(0)
    page.unroute("**/recommend")
    shows(page, client, history=["N1", "N4"])
    expect(page.locator("#trouble")).to_be_hidden()


def test_a_double_click_reads_one_article_and_enter_keeps_the_focus(page, client):
    page.goto(str(client.base_url))
    first = shows(page, client)[0]
    page.locator("#list .title").first.hover(position={"x": 5, "y": 5})
    for count in 1, 2:  # the list changes between the two clicks
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        ids = shows(page, client, history=[first])
    expect(page.locator("#read .id")).to_have_text([first])

    page.locator("#list .title").nth(2).press("Enter")
    shows(page, client, history=[first, ids[2]])
    expect(page.locator("#list .title").nth(2)).to_be_focused()
    page.locator("#read button").first.press("Enter")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Your choices")).to_be_focused()


def test_a_tap_leaves_the_search_results_where_they_are_on_a_phone(page, client):
    page.set_viewport_size(PHONE)
    page.goto(str(client.base_url))
    page.evaluate("document.body.style.overflowAnchor = 'none'")  # as in a browser that has no anchoring of its own
    shows(page, client)
    page.locator("#found").scroll_into_view_if_needed()
    read = []
    for name in "N12", "N11", "N10":
        title = page.locator(f"#found [data-id={name}] .title")
        before = title.bounding_box()["y"]
        title.tap()
        shows(page, client, history=(read := [*read, name]))
        assert title.bounding_box()["y"] == pytest.approx(before, abs=2)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_search(page, client):
    post(client, {"id": "B", "title": "Beyoncé sings"}, *({"id": i, "title": f"Bulletin {i}"} for i in range(45)))
    page.goto(str(client.base_url))
    found, search = page.locator("#found .id"), page.get_by_label("Search")
    search.fill("beyonce")
    expect(found).to_have_text(["B"])
    search.fill("zebra")
    expect(page.locator("#none")).to_have_text("No article matches “zebra”.")
    search.fill("bulletin")
    for count in 20, 40:
        expect(found).to_have_count(count)
        page.get_by_text("Show more").click()
    expect(found).to_have_text([str(i) for i in reversed(range(45))])
    expect(page.get_by_text("Show more")).to_be_hidden()
    expect(page.locator("#none")).to_be_empty()


def test_a_title_from_the_right_may_begin_with_a_latin_word(page, client):
    post(client, {"id": "R", "title": "BBC משדרת מהדורה חדשה"}, {"id": "L", "title": "שלום is the word of the year"})
    page.goto(f"{client.base_url}/#read=R")
    first_is_right_of_last = """node => {
        const text = node.firstChild, range = new Range();
        const left = (at) => (range.setStart(text, at), range.setEnd(text, at + 1), range.getBoundingClientRect().left);
        return left(0) > left(text.length - 1);
    }"""
    places = ["#found [data-id=L] .title", "#found [data-id=R] .title", "#read .title", "#list .because bdi"]
    assert [page.locator(place).first.evaluate(first_is_right_of_last) for place in places] == [False, True, True, True]
