"""The drawing."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ovsgt.data.formats.records import Object, Relation
from ovsgt.viz import drawing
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


def test_every_object_has_its_own_colour_that_white_text_stands_out_on():
    colours = list(map(drawing.colour, range(100)))
    shades = np.array([list(bytes.fromhex(colour[1:])) for colour in colours]) / 255
    linear = np.where(shades > 0.04045, ((shades + 0.055) / 1.055) ** 2.4, shades / 12.92)
    assert len(set(colours)) == 100
    assert (1.05 / (linear @ [0.2126, 0.7152, 0.0722] + 0.05)).min() >= 4.5
