import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ovsgt.core.errors import InputError
from ovsgt.data.formats import read_folder
from ovsgt.data.formats.records import Object, Record, Relation, to_records, to_scenes
from ovsgt.data.formats.repeats import merge_boxes, without_repeats
from ovsgt.data.prepare import DataParams, prepare
from tests.helpers import section

MAN, HORSE = (10, 10, 100, 200), (50, 100, 300, 200)


def write(root, objects, relationships, ids=(1,)):
    """Every image has the same graph. An object's id is 100 more than its index."""
    graph = {
        "objects": [
            {"object_id": 100 + n, "names": names, "synsets": []}
            | dict(zip("xywh", box, strict=True))
            for n, (names, box) in enumerate(objects)
        ],
        "relationships": [
            {"subject_id": 100 + s, "predicate": p, "object_id": 100 + o}
            for s, p, o in relationships
        ],
    }
    root.mkdir(exist_ok=True)
    (root / "scene_graphs.json").write_text(json.dumps([graph | {"image_id": n} for n in ids]))
    sizes = [{"image_id": n, "width": 400, "height": 300} for n in ids]
    (root / "image_data.json").write_text(json.dumps(sizes))
    (root / "object_alias.txt").write_text("man,men\nmen;mens\n\nyin\tyang\nyang,yin\n")
    (root / "relationship_alias.txt").write_text("riding,is riding a\r\n", encoding="utf-8-sig")
    return root


def graph_of(root):
    (part,) = read_folder(root)
    (record,) = to_records(part.scenes)
    relations = [(r.subject, r.predicate, r.object) for r in record.relations]
    return [(item.label, item.box) for item in record.objects], relations, part.notes


@pytest.mark.parametrize(
    ("given", "name"),
    [("A Man.", "man"), ("the mens", "man"), ("man\u2019s_hat", "man's hat"), ("yin", "yang")],
)
def test_a_name_loses_its_articles_and_punctuation_and_takes_its_alias(tmp_path, given, name):
    objects, _, _ = graph_of(write(tmp_path, [(["", given, "other"], MAN)], []))
    assert objects == [(name, (10, 10, 110, 210))]


def test_one_thing_gets_one_box_with_all_its_relations_and_each_change_is_counted(tmp_path):
    objects = [(["person"], (12, 10, 100, 200)), (["man"], MAN), (["men"], (38, 10, 100, 200))]
    objects += [([], MAN), (["horse"], HORSE)]
    links = [(0, "IS RIDING THE", 4), (2, "riding", 4), (2, "on", 4), (1, "near", 1)]
    links += [(3, "on", 4), (1, "on", 9), (1, " . ", 4)]
    assert graph_of(write(tmp_path, objects, links)) == (
        [("man", (20, 10, 120, 210)), ("horse", (50, 100, 350, 300))],
        [(0, "riding", 1), (0, "on", 1)],
        [
            "1 names reworded",
            "1 predicates reworded",
            "1 boxes left out for want of a name",
            "3 relations left out for want of a predicate or a box",
            "2 boxes merged into another of the same thing",
            "2 relations left out as repeats or loops",
        ],
    )


def test_related_things_stay_apart_however_alike_their_boxes(tmp_path):
    objects = [(["pizza"], MAN), (["pizza"], MAN), (["plate"], MAN)]
    found, relations, _ = graph_of(write(tmp_path, objects, [(1, "on", 2)]))
    assert [label for label, _ in found] == ["pizza", "plate"] and relations == [(0, "on", 1)]


@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 60)), min_size=6, max_size=6),
    st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), max_size=8),
)
def test_merging_loses_no_relation_between_two_boxes(things, pairs):
    objects = [Object(label=name, box=(x, 0, x + 99, 99)) for name, x in things]
    relations = [Relation(s, f"p{n}", o) for n, (s, o) in enumerate(pairs)]
    records = [Record(image=name, objects=objects, relations=relations) for name in "xy"]
    for record in to_records(without_repeats(merge_boxes(to_scenes(records, "test")))):
        expected = [r.predicate for r in relations if r.subject != r.object]
        assert [r.predicate for r in record.relations] == expected


def test_words_that_train_seldom_uses_are_cut_by_default_and_counted(tmp_path):
    def prepared(**changes):
        given = {"root": str(tmp_path), "missing_photos": "allow"} | changes
        return prepare(section(DataParams, "data", **given))

    write(tmp_path, [(["man"], MAN), (["horse"], HORSE)], [(0, "riding", 1)], [*range(20), 1592])
    graphs = json.loads((path := tmp_path / "scene_graphs.json").read_text())
    graphs[0]["objects"][0]["names"] = ["jocky"]
    graphs[1]["relationships"][0]["predicate"] = "ridding"
    path.write_text(json.dumps(graphs))
    data, account = prepared()
    assert (len(data), data.names, data.predicates) == (20, ["horse", "man"], ["riding"])
    assert "1 names left out\n1 predicates left out" in account
    assert prepared(min_uses=0)[0].predicates == ["ridding", "riding"]
    with pytest.raises(InputError, match=r"99 times; set data\.min_uses lower"):
        prepared(min_uses=99)


def test_a_missing_file_or_field_is_named(tmp_path):
    write(tmp_path, [(["man"], (0, 0, None, 9))], [])
    with pytest.raises(InputError, match=r"scene_graphs\.json, entry 0: .*objects\[0\]\.w"):
        read_folder(tmp_path)
    (tmp_path / "object_alias.txt").unlink()
    with pytest.raises(InputError, match=r"no object_alias\.txt"):
        read_folder(tmp_path)
