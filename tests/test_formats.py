import json
import shutil

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from benchmarks import generate
from ovsgt.core.errors import InputError
from ovsgt.core.scenes import TEST, TRAIN, VALIDATION
from ovsgt.data.formats import coco, jsonl, read_folder
from ovsgt.data.formats.records import Object, Record, Relation, to_records, to_scenes
from tests.helpers import SHARED, needs_shared, read


def content(scenes):
    """Each image's objects and relations, in a form that ignores their order."""
    result = []
    for record in to_records(scenes):
        objects = [(item.label, *item.box) for item in record.objects]
        relations = [(objects[r.subject], r.predicate, objects[r.object]) for r in record.relations]
        result.append(
            (record.image, record.width, record.height, sorted(objects), sorted(relations))
        )
    return result


def write_gqa(root, records):
    graphs = {}
    for record in records:
        objects = {}
        for index, item in enumerate(record.objects):
            x1, y1, x2, y2 = item.box
            mine = [r for r in record.relations if r.subject == index]
            objects[f"o{index}"] = {
                "name": item.label,
                "x": x1,
                "y": y1,
                "w": x2 - x1,
                "h": y2 - y1,
            }
            objects[f"o{index}"]["relations"] = [
                {"name": r.predicate, "object": f"o{r.object}"} for r in mine
            ]
        graphs[record.image[:-4]] = {
            "width": record.width,
            "height": record.height,
            "objects": objects,
        }
    for split in "train", "val":
        (root / f"{split}_sceneGraphs.json").write_text(json.dumps(graphs))
    return root / "train_sceneGraphs.json"


def write_vrd(root, records):
    names = sorted({item.label for record in records for item in record.objects})
    predicates = sorted({r.predicate for record in records for r in record.relations})

    def end(item):
        x1, y1, x2, y2 = item.box
        return {"category": names.index(item.label), "bbox": [y1, y2, x1, x2]}

    triplets = {
        record.image: [
            {
                "predicate": predicates.index(r.predicate),
                "subject": end(record.objects[r.subject]),
                "object": end(record.objects[r.object]),
            }
            for r in record.relations
        ]
        for record in records
    }
    sizes = {record.image: {"width": record.width, "height": record.height} for record in records}
    written = {"objects": names, "predicates": predicates, "train_image_metadata": sizes}
    for name, value in (
        written | {"annotations_train": triplets, "annotations_test": triplets}
    ).items():
        (root / f"{name}.json").write_text(json.dumps(value))
    return root / "annotations_train.json"


def write_jsonl(root, records):
    (root / "train.jsonl").write_bytes(jsonl.encode(records))
    return root / "train.jsonl"


def write_coco(root, records):
    (root / coco.FILE).write_bytes(coco.encode(records))
    return root / coco.FILE


WRITERS = [write_jsonl, write_gqa, write_vrd, write_coco]


@st.composite
def graphs(draw):
    word = st.sampled_from(["man", "on", "café", "猫", "next to", "<b>"])
    box = st.tuples(*[st.integers(0, 40)] * 4).map(lambda b: (b[0], b[1], b[0] + b[2], b[1] + b[3]))
    records = []
    for number in range(draw(st.integers(1, 3))):
        objects = [
            Object(label=w, box=b) for w, b in draw(st.sets(st.tuples(word, box), max_size=4))
        ]
        # Every object takes part in a relation, since VRD can hold no other.
        subjects = [*range(len(objects))] * draw(st.integers(1, 2))
        relations = [Relation(s, draw(word), draw(st.sampled_from(subjects))) for s in subjects]
        records.append(
            Record(image=f"{number}.jpg", width=90, height=80, objects=objects, relations=relations)
        )
    return records


@pytest.mark.parametrize("write", WRITERS)
@given(records=graphs())
def test_a_round_trip_keeps_every_graph(tmp_path_factory, write, records):
    root = tmp_path_factory.mktemp("trip")
    write(root, records)
    assert content(read_folder(root)[0].scenes) == content(to_scenes(records, "records"))


DAMAGE = [
    b"",
    b"-1",
    b"7",
    b"1e99",
    b"NaN",
    b"null",
    b'"',
    b"[]",
    b"{",
    b"\xff",
    b"\\u0000",
    b"99999999999",
]


@pytest.mark.parametrize("write", WRITERS)
@given(records=graphs(), random=st.randoms(use_true_random=True))
def test_damaged_input_gives_our_error_or_sound_graphs(tmp_path_factory, write, records, random):
    path = write(tmp_path_factory.mktemp("damaged"), records)
    whole = path.read_bytes()
    for _ in range(10):
        start = random.randrange(len(whole))
        path.write_bytes(
            whole[:start] + random.choice(DAMAGE) + whole[start + random.choice([0, 1, 2]) :]
        )
        try:
            scenes = read_folder(path.parent)[0].scenes
        except InputError as error:
            assert path.name in str(error)
        else:
            assert len(content(scenes)) == len(scenes) and np.isfinite(scenes.boxes).all()


def test_vrd_sizes_come_from_the_photo_then_the_metadata_then_the_boxes(tmp_path):
    item = Object(label="man", box=(1, 2, 30, 20))
    write_vrd(
        tmp_path,
        [
            Record(
                image=name, width=90, height=80, objects=[item], relations=[Relation(0, "on", 0)]
            )
            for name in ("a.jpg", "b.jpg")
        ],
    )
    (photos := tmp_path / "sg_dataset" / "sg_train_images").mkdir(parents=True)
    Image.new("P", (50, 40)).save(photos / "a.gif")
    train, test = read_folder(tmp_path)
    assert train.photos == ["sg_dataset/sg_train_images/a.gif", ""]
    assert train.scenes.sizes.tolist() == [[50, 40], [90, 80]]
    assert test.scenes.sizes.tolist() == [[31, 21]] * 2


@pytest.fixture
def vg150(tmp_path):
    """Row 0 has no relation, row 1 no box, rows 2 to 6 are train, and row 7 is test."""
    first_box, first_relation = np.array([0, -1, 2, 4, 6, 8, 10, 12]), np.array([-1, -1, *range(6)])
    with h5py.File(tmp_path / "VG-SGG-with-attri.h5", "w") as file:
        file["split"] = [0] * 7 + [2]
        file["img_to_first_box"], file["img_to_last_box"] = first_box, first_box + (first_box >= 0)
        file["img_to_first_rel"] = file["img_to_last_rel"] = first_relation
        file["labels"] = [[1], [2]] * 7
        file["boxes_1024"] = np.array(
            [[100, 50, 41, 20], [512, 384, 1024, 768]] * 7, dtype=np.int32
        )
        file["relationships"] = [[row + 1, row] for row in range(2, 14, 2)]
        file["predicates"] = [[2]] * 6
    words = {
        "idx_to_label": {"2": "animal", "1": "airplane"},
        "idx_to_predicate": {"1": "above", "2": "across"},
    }
    (tmp_path / "VG-SGG-dicts-with-attri.json").write_text(json.dumps(words))
    index = [{"image_id": i, "width": 512, "height": 384, "url": ""} for i in range(1588, 1597)]
    (tmp_path / "image_data.json").write_text(json.dumps(index))
    (tmp_path / "VG_100K_2").mkdir()
    Image.new("RGB", (256, 192)).save(tmp_path / "VG_100K_2" / "1596.jpg")
    return tmp_path


def test_vg150_follows_the_reference(vg150):
    data = read(vg150, missing_photos="allow")
    splits = [[data.images[i][:-4] for i in data.split(s)] for s in (TRAIN, VALIDATION, TEST)]
    assert splits == [["1591", "1593", "1594", "1595"], ["1590"], ["1596"]]
    assert data.boxes[0].tolist() == [
        39.5,
        20,
        60,
        30,
    ]  # x1 = trunc(100 - 41 / 2) = 79, then halved.
    test = (
        ("animal", 0, 0, 256, 192),
        "across",
        ("airplane", 19.75, 10, 30, 15),
    )  # The photo's size.
    assert content(data)[-1][-1] == [test]


def test_vg150_files_of_different_releases_are_refused(vg150):
    (vg150 / "image_data.json").write_text("[]")
    with pytest.raises(InputError, match=r"has 8 images and image_data\.json 0"):
        read(vg150)


@needs_shared
def test_vg150_with_the_real_dictionaries(tmp_path):
    generate.vg150(tmp_path, 100)
    (tmp_path / "VG-SGG-dicts.json").unlink()
    shutil.copy(SHARED / "formats" / "VG-SGG-dicts-with-attri.json", tmp_path)
    data = read(tmp_path)
    assert (len(data.names), len(data.predicates)) == (150, 50)
    assert data.names[np.bincount(data.labels).argmax()] == "airplane"


@needs_shared
@pytest.mark.parametrize(
    ("name", "images", "relations", "validation_photos"),
    [("vrd", [4000, 1000], [30355, 7638], 0), ("gqa", [8059, 150], [36859, 1292], 76)],
)
def test_real_data_is_read_whole(name, images, relations, validation_photos):
    data = read(SHARED / "data" / name, missing_photos="allow")
    is_test = data.splits == TEST
    assert np.bincount(is_test).tolist() == images
    assert np.bincount(is_test, np.diff(data.relation_offsets)).tolist() == relations
    assert data.has_photo[data.split(VALIDATION)].sum() == validation_photos


@needs_shared
def test_untouched_gqa_records(tmp_path):
    sample = SHARED / "formats" / "gqa_sceneGraphs_sample.json"
    for split in "train", "val":
        shutil.copy(sample, tmp_path / f"{split}_sceneGraphs.json")
    objects = [
        o for image in json.loads(sample.read_text()).values() for o in image["objects"].values()
    ]
    scenes = read_folder(tmp_path)[0].scenes
    assert (len(scenes.boxes), len(scenes.relations)) == (
        len(objects),
        sum(len(o["relations"]) for o in objects),
    )


def edit_json(path, edit):
    content = json.loads(path.read_text())
    edit(content)
    path.write_text(json.dumps(content))


def test_own_vg150_data_may_use_the_ids_that_visual_genome_lost(vg150):
    edit_json(vg150 / "image_data.json", list.pop)
    images = [part.scenes.images for part in read_folder(vg150)]
    assert images == [["1591.jpg", "1592.jpg", "1593.jpg", "1594.jpg"], ["1590.jpg"], ["1595.jpg"]]


def test_vg150_uses_a_validation_code_and_refuses_others(vg150):
    def recode(code):
        with h5py.File(vg150 / "VG-SGG-with-attri.h5", "r+") as file:
            file["split"][3] = code
        return read_folder(vg150)

    assert recode(1)[VALIDATION].scenes.images == ["1591.jpg"]
    with pytest.raises(InputError, match="a split is 3"):
        recode(3)


@pytest.mark.parametrize("folder", ["VG_100K", "VG_100K/VG_100K_2", "images2/VG_100K_2"])
def test_vg150_in_stanford_filtered_with_nested_photos(vg150, folder):
    (vg150 / "stanford_filtered").mkdir()
    for path in list(vg150.glob("*.*")):
        shutil.move(path, vg150 / "stanford_filtered")
    (vg150 / folder).parent.mkdir(exist_ok=True)
    shutil.move(vg150 / "VG_100K_2", vg150 / folder)
    assert read_folder(vg150)[TEST].photos == [f"{folder}/1596.jpg"]
    with pytest.raises(InputError, match="no photo for") as error:
        read(vg150)
    assert str(vg150 / folder) in str(error.value)


def riders(count=8, first=0, size=(200, 100), scale=1):
    boxes = np.array([(20, 10, 60, 80), (10, 40, 180, 90)]) * scale
    return [
        Record(
            image=f"{number}.jpg",
            width=size[0],
            height=size[1],
            objects=[
                Object(label=label, box=tuple(box))
                for label, box in zip(["man", "horse"], boxes.tolist(), strict=True)
            ],
            relations=[Relation(0, "riding", 1), Relation(1, "under", 0)],
        )
        for number in range(first, first + count)
    ]


def test_coco_takes_string_ids_and_plain_predicates(tmp_path):
    def loosen(file):
        file["rel_categories"] = [category["name"] for category in file["rel_categories"]]
        for image in file["images"]:
            image["id"] = f"frame-{image['id']}"
        for item in file["annotations"] + file["rel_annotations"]:
            item["image_id"] = f"frame-{item['image_id']}"
        for relation in file["rel_annotations"]:
            relation["subject_id"] = str(relation["subject_id"])
            relation["predicate_id"] -= 1

    edit_json(write_coco(tmp_path, riders()), loosen)
    assert content(read_folder(tmp_path)[0].scenes) == content(to_scenes(riders(), "records"))


def test_gqa_relations_under_another_key_are_refused(tmp_path):
    def rename(file):
        for item in file["3"]["objects"].values():
            item["relationships"] = item.pop("relations")

    edit_json(write_gqa(tmp_path, riders()), rename)
    with pytest.raises(InputError, match='image 3: "relationships" seems to hold relations'):
        read_folder(tmp_path)


def published(root, write, records):
    """Write annotations, and a photo of 200 × 100 for each record."""
    folder = root / ("images" if write is write_gqa else "")
    folder.mkdir(exist_ok=True)
    for record in records:
        Image.new("RGB", (200, 100)).save(folder / record.image)
    write(root, records)
    return read_folder(root)[0]


@pytest.mark.parametrize("write", [write_coco, write_gqa])
@pytest.mark.parametrize(
    ("size", "scale"),
    [
        ((201, 100), 1),
        ((100, 200), 1),
        ((640, 480), 1),
        ((400, 200), 1),
        ((100, 50), 1),
        ((400, 200), 2),  # In these two, the photo is a resized copy.
        ((100, 50), 0.5),
    ],
)
def test_one_wrong_size_in_published_data_is_mended(tmp_path, write, size, scale):
    part = published(tmp_path, write, riders(7) + riders(1, 7, size, scale))
    assert content(part.scenes) == content(to_scenes(riders(), "records"))
    assert part.notes == [f"{part.source}: wrong size, so the photo's holds: 7.jpg"]


@pytest.mark.parametrize("write", [write_coco, write_gqa])
@pytest.mark.parametrize(
    ("records", "message"),
    [
        (riders(size=(400, 200), scale=2), "annotated as 400×200 but the upright photo is 200×100"),
        (riders(7) + riders(1, 7, (400, 400), 2), r"7\.jpg: .* turned or cropped copy of 400×400"),
        (riders(7) + riders(1, 7, scale=10), r"7\.jpg, object 0: the box lies far outside"),
    ],
)
def test_published_boxes_in_another_scale_are_refused(tmp_path, write, records, message):
    with pytest.raises(InputError, match=message):
        published(tmp_path, write, records)


def test_boxes_drawn_before_the_exif_rotation_are_refused(tmp_path):
    write_coco(tmp_path, riders(1, scale=0.5))
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (200, 100)).save(tmp_path / "0.jpg", exif=exif)
    with pytest.raises(InputError, match="turned or cropped"):
        read_folder(tmp_path)


def test_without_a_photo_a_size_that_is_too_small_yields_to_the_boxes(tmp_path):
    write_gqa(tmp_path, riders(7) + riders(1, 7, size=(20, 10)))
    assert read_folder(tmp_path)[0].scenes.sizes[6:].tolist() == [[200, 100], [181, 91]]
