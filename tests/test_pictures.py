"""The drawing, and the page in a real browser."""

import os
import shutil
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from selenium import webdriver

from ovsgt.data.formats.records import Object, Record, Relation
from ovsgt.viz import drawing
from ovsgt.viz.page import render_page
from ovsgt.viz.scene_graph import SceneGraph
from tests.helpers import random_boxes

pairs = st.tuples(st.integers(0, 7), st.integers(0, 7)).filter(lambda pair: pair[0] != pair[1])


@settings(max_examples=12)
@given(st.lists(pairs, max_size=30), st.sampled_from([0.01, 1]))
def test_no_text_covers_another_and_the_graph_shows_every_relation(ends, spread):
    boxes = (random_boxes(np.random.default_rng(0), 8) * spread).tolist()
    objects = [Object(label="w" * (1 + 3 * n), box=tuple(box)) for n, box in enumerate(boxes)]
    relations = [Relation(s, f"near {n}", o, 0.5) for n, (s, o) in enumerate(ends)]
    texts, text = [], drawing.ImageDraw.ImageDraw.text

    def spy(pen, place, words, ink, font, anchor):
        texts.append((pen, words, pen.textbbox(place, words, font, anchor)))
        text(pen, place, words, ink, font, anchor)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(drawing.ImageDraw.ImageDraw, "text", spy)
        SceneGraph("a", 100, 100, objects, relations).draw()
    for (pen, _, a), (other, _, b) in combinations(texts, 2):
        assert pen is not other or a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1]
    assert {f"{r.predicate}  0.50" for r in relations[: drawing.MOST_DRAWN]} <= {
        t[1] for t in texts
    }
    assert {item.label for item in objects} <= {t[1] for t in texts}


def test_objects_without_a_relation_are_listed():
    objects = [Object(label=name, box=(0, 0, 9, 9)) for name in ("man", "hat", "man", "dog")]
    graph = SceneGraph("a", 9, 9, objects, [Relation(0, "wearing", 1, 0.5)])
    assert graph.unrelated() == [2, 3] and str(graph).endswith("other objects: man 2, dog")
    assert len(graph.to_networkx()) == len(graph.to_dict()["objects"]) == 4
    assert "objects: dog\n" in str(SceneGraph("a", 9, 9, objects[3:], []))


HOSTILE = "</script><img src=x onerror=\"document.title='run'\">"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("chromium and chromedriver are not on PATH")
    names = ["man", "horse", "woman", HOSTILE]
    objects = [Object(label=name, box=(9 * n, 9, 9 * n + 20, 50)) for n, name in enumerate(names)]
    records = [
        Record(
            image=f"{n}.jpg",
            width=90,
            height=60,
            objects=objects,
            relations=[
                Relation(
                    2 * (n % 2), "feeding" if n == 2999 else "riding", 1, 0.9 if n < 5 else 0.3
                ),
                Relation(1, "near", 3, 0.1),
            ],
        )
        for n in range(3000)
    ]
    page = tmp_path_factory.mktemp("page") / "index.html"
    page.write_bytes(render_page(records, list(map(str, range(3000)))))
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    quiet = "gpu", "quic", "background-networking", "component-update", "sync"
    for flag in "headless", "no-first-run", *(f"disable-{feature}" for feature in quiet):
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        driver.get(page.as_uri())
        yield driver


def test_the_page_lights_filters_and_keeps_names_as_text(browser):
    def find(selector):
        return browser.find_elements("css selector", selector)

    assert find("#count")[0].text == "3000 of 3000 photos" and len(find("article")) < 100
    assert HOSTILE in find("li")[1].text and browser.title == "Scene graphs"

    webdriver.ActionChains(browser).move_to_element(find("li")[0]).perform()
    assert [box.get_dom_attribute("x") for box in find("rect.lit")] == ["0", "9"]
    webdriver.ActionChains(browser).move_to_element(woman := find("p b")[0]).perform()
    assert woman.text == "woman" and [b.get_dom_attribute("x") for b in find("rect.lit")] == ["18"]

    find("#score")[0].send_keys(webdriver.Keys.END)
    assert len(find("article")) == len(find("li")) == 5
    find("#score")[0].send_keys(webdriver.Keys.HOME)
    find("#subject")[0].send_keys("Man")
    assert find("#count")[0].text == "1500 of 3000 photos"
    find("#subject")[0].clear()
    find("#predicate")[0].send_keys("feed")
    find("#object")[0].send_keys("horse")
    assert [title.text for title in find("h2")] == ["2999.jpg"]
