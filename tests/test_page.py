"""The page, opened as a file in a real browser."""

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

from ovsgt.data.formats import jsonl
from ovsgt.data.formats.records import Object, Record, Relation, to_records
from ovsgt.viz.page import render_page
from tests.browser import chromium, resize

HOSTILE = "</script><img src=x onerror=\"document.title='run'\">"
COUNT = 100


def record(image, names, *relations):
    objects = [Object(label=name, box=(9 * n, 9, 9 * n + 20, 50)) for n, name in enumerate(names)]
    relations = [Relation(*relation) for relation in relations]
    return Record(image=image, width=90, height=60, objects=objects, relations=relations)


RECORDS = [
    record("a.jpg", ["man", "horse", "woman", HOSTILE], (0, "riding", 1, 0.9), (1, "on", 3, 0.196)),
    record("b.jpg", ["person", "person", "table"], (1, "sitting on", 2, 0.194)),
    record("long.jpg", ["skateboarder", "fire hydrant"], *[(0, "in front of", 1, 0.1)] * 18),
    *(record(f"IMG_{n}.jpg", ["woman", "bicycle"], (0, "riding", 1, 0.1)) for n in range(3, COUNT)),
]


class Page:
    def __init__(self, driver, folder):
        self.driver, self.folder = driver, folder

    def write(self, records):
        page = render_page(records, [r.image[:-4] for r in records])
        (self.folder / "index.html").write_bytes(page)

    def __call__(self, selector):
        return self.driver.find_elements("css selector", selector)

    def until(self, condition):
        return WebDriverWait(self.driver, 30, 0.05).until(lambda _: condition())

    def titles(self):
        script = "return [...document.querySelectorAll('article h2')].map(h => h.textContent)"
        return self.driver.execute_script(script)

    def search(self, query):
        self("#query")[0].send_keys(Keys.CONTROL, "a")
        self("#query")[0].send_keys(query)

    def shows(self, title):
        self.until(lambda: self("#title")[0].text == title)

    def enlarge(self, number):
        self("a.photo")[number].send_keys(Keys.ENTER)
        self.until(lambda: self("dialog[open]"))

    def close(self):
        self("#close")[0].click()
        self.until(lambda: not self("dialog[open]"))

    def is_in_view(self, node):
        script = """const [node] = arguments, box = node.getBoundingClientRect();
            return [box.top + 8, box.bottom - 8].every(
                y => node.contains(document.elementFromPoint(box.left + 20, y)))"""
        return self.driver.execute_script(script, node)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(folder := tmp_path_factory.mktemp("page")) as driver:
        yield Page(driver, folder)


@pytest.fixture
def page(browser):
    browser.write(RECORDS)
    resize(browser.driver, 1200, 800)
    browser.driver.get("about:blank")
    browser.driver.get((browser.folder / "index.html").as_uri())
    yield browser
    browser.driver.execute_script("localStorage.clear()")
    assert not [e for e in browser.driver.get_log("browser") if e["source"] == "javascript"]


def test_pointing_lights_boxes_and_names_stay_text(page):
    assert HOSTILE in page("li")[1].text and page.driver.title == "Scene graphs"
    ActionChains(page.driver).move_to_element(page("li")[0]).perform()
    assert [box.get_dom_attribute("x") for box in page("rect.lit")] == ["0", "9"]
    ActionChains(page.driver).move_to_element(woman := page("p b")[0]).perform()
    assert woman.text == "woman" and [b.get_dom_attribute("x") for b in page("rect.lit")] == ["18"]


def test_every_photo_is_there_for_the_browser_s_find_and_for_print(page):
    page.until(lambda: len(page.titles()) == COUNT)
    script = "list(); dispatchEvent(new Event('beforeprint')); return cards.size"
    assert page.driver.execute_script(script) == COUNT


def test_the_search_takes_words_as_people_type_them(page):
    for query, titles in {
        "Man": ["a.jpg"],
        "men": ["a.jpg"],
        "person 1": ["b.jpg"],
        "tables": ["b.jpg"],
        "on": ["a.jpg"],
        "sits on": ["b.jpg"],
        "a man rides a horse": ["a.jpg"],
        "person 2 sitting on table": ["b.jpg"],
        ", riding, horse": ["a.jpg"],
        "hydr": ["long.jpg"],
        "img_42": ["IMG_42.jpg"],
        "horse riding man": [],
        "bike": [],
    }.items():
        page.search(query)
        assert page.titles() == titles, query
    assert "No photo has “bike”" in page("#nothing")[0].text
    next(button for button in page("#nothing button") if button.text == "bicycle").click()
    assert page("#count")[0].text == f"{COUNT - 3} of {COUNT} photos"


def test_the_slider_uses_the_scores_that_are_shown(page):
    (slider,) = page("#score")
    assert slider.accessible_name == "score at least"
    slider.send_keys(Keys.RIGHT * 20)
    assert page("#least")[0].text == "0.20" and [s.text for s in page("small")] == ["0.90", "0.20"]
    page.search("table")
    assert "less than 0.20" in page("#nothing")[0].text


def test_back_and_a_reload_keep_the_search_and_the_place(page):
    page.search("bicycle")
    page.until(lambda: len(page.titles()) == COUNT - 3)
    page.enlarge(70)
    page.shows("IMG_73.jpg")
    page("#next")[0].click()
    page.shows("IMG_74.jpg")
    page.driver.refresh()
    page.shows("IMG_74.jpg")
    page.driver.back()
    page.until(lambda: not page("dialog[open]") and page.is_in_view(page("a.photo")[71]))
    assert page("#query")[0].get_property("value") == "bicycle" and page.titles()[0] == "IMG_3.jpg"


@pytest.mark.parametrize("size", [(320, 568), (667, 320), (1200, 600)])
def test_the_photo_and_the_focus_stay_in_view(page, size):
    resize(page.driver, *size)
    page.search("long")
    (photo,), keys = page("a.photo"), ActionChains(page.driver)
    photo.send_keys(Keys.TAB * 18)
    assert page.driver.switch_to.active_element == page("li")[-1]
    for _ in range(18):
        assert page.is_in_view(page.driver.switch_to.active_element)
        assert page.is_in_view(photo)
        keys.key_down(Keys.SHIFT).send_keys(Keys.TAB).key_up(Keys.SHIFT).perform()
    assert page.driver.execute_script("return document.documentElement.scrollWidth") <= size[0]
    assert page("li b")[0].size["height"] < 30  # The word is not broken.


def test_corrections_survive_a_reload_and_a_new_run_and_are_saved_as_data(page):
    page.enlarge(0)
    page("#relations input")[0].send_keys(Keys.CONTROL, "a", Keys.NULL, "Leading")
    page("#objects input")[1].send_keys(Keys.CONTROL, "a", Keys.NULL, "pony")
    page("#objects button")[3].click()
    page("#next")[0].click()
    page.shows("b.jpg")
    page("#objects button")[0].click()
    page("#next")[0].click()
    page.shows("long.jpg")
    page("#relations button")[0].click()
    page("#undo")[0].click()
    page("#next")[0].click()
    page.shows("IMG_3.jpg")
    page("#relations button")[0].click()
    page.close()

    page.write([record("a.jpg", ["cow"]), *RECORDS[1:]])
    page.driver.refresh()
    assert "3 corrected" in page("#save")[0].text
    page.driver.execute_script("$('save').click()")
    page.until((saved := page.folder / "graphs.jsonl").exists)
    a, b, long, third, *rest = to_records(jsonl.read_scenes(saved))
    assert [item.label for item in a.objects] == ["man", "pony", "woman"]
    assert a.relations == [Relation(0, "leading", 1)]
    assert b.relations == [Relation(0, "sitting on", 1)] and b.objects[0].box[0] == 9
    assert (len(long.relations), third.relations, len(rest)) == (18, [], COUNT - 4)
