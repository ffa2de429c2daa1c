import shutil

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = '<img src=x onerror="window.broken=1"><script>window.broken=1</script> & <b>bold</b>'
TOKEN = "a-token-for-these-tests"


@pytest.mark.skipif(not CHROMIUM, reason="needs chromium")
def test_clicks_change_the_list_and_markup_stays_text(serve):
    api = pytest.importorskip("playwright.sync_api")
    client, errors = serve(token=TOKEN), []
    client.headers["Authorization"] = f"Bearer {TOKEN}"
    client.post("/articles", json={"articles": [{"id": i, "title": MARKUP, "category": "<i>x</i>"} for i in "AB"]})

    def titles(**body):
        return [article["title"] for article in client.post("/recommend", json=body).json()["articles"]]

    with api.sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.on("pageerror", errors.append)
        page.goto(str(client.base_url))
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        listed = api.expect(page.locator("#list .title"))
        listed.to_have_text(titles(), timeout=30_000)

        page.get_by_label("Search").fill("onerror")
        api.expect(page.locator("#found .title")).to_have_text([MARKUP] * 2)
        page.locator("#found button").first.click()
        listed.to_have_text(titles(history=["B"]))
        api.expect(page.locator("#history .title")).to_have_text([MARKUP])
        api.expect(page.locator("#list small").first).to_have_text(f"Because you read {MARKUP}")
        assert page.locator("main :is(img, script, b, i)").count() == 0
        assert page.evaluate("window.broken") is None

        page.get_by_label("Per category").select_option("1")
        listed.to_have_text(titles(history=["B"], max_per_category=1))
        page.locator("#history button").click()
        listed.to_have_text(titles(max_per_category=1))
    assert not errors
