"""Label Studio's JSON. With `label-studio` on PATH, also a round trip through its editor."""

import json
import os
import shutil
import socket
import subprocess
from pathlib import Path
from urllib.request import urlopen
from xml.etree import ElementTree

import pytest
from PIL import Image
from selenium.webdriver.support.wait import WebDriverWait

from ovsgt.core.errors import InputError
from ovsgt.data.formats import jsonl
from ovsgt.data.formats.records import Object, Record, Relation
from ovsgt.data.label_studio import from_label_studio, to_label_studio
from tests.browser import chromium, resize

RECORD = Record(
    image="day 1/a&b.png",
    width=300,
    height=200,
    objects=[
        Object(label="man", box=(20.5, 10, 90, 150)),
        Object(label='<horse> & "cart"', box=(0, 75, 299, 199)),
    ],
    relations=[Relation(0, "riding", 1), Relation(0, "on", 1), Relation(1, "under", 0)],
)


@pytest.fixture
def task(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos/day 1").mkdir(parents=True)
    Image.new("RGB", (300, 200), "tan").save(Path("photos", RECORD.image))
    Path("draft.jsonl").write_bytes(jsonl.encode([RECORD]))
    to_label_studio(Path("draft.jsonl"), Path("photos"), Path("studio"), predicates=["feeding"])
    (task,) = json.loads(Path("studio/tasks.json").read_text())
    return task | {"annotations": task["predictions"]}


def read(*tasks):
    Path("export.json").write_text(json.dumps(tasks))
    assert from_label_studio(Path("export.json"), Path("graphs.jsonl"))[1] == len(tasks)
    return list(jsonl.read_records(Path("graphs.jsonl")))


def test_a_submitted_draft_comes_back_and_the_config_offers_its_words(task):
    assert read(task) == [RECORD]
    config = ElementTree.parse("studio/config.xml")
    assert {e.get("value") for e in config.iter("Label")} == {o.label for o in RECORD.objects}
    assert [e.get("value") for e in config.iter("Relation")] == ["feeding", "on", "riding", "under"]


def test_arrows_turned_boxes_and_uploads(task):
    man, _, first, second = task["annotations"][0]["result"]
    man["value"] |= {"x": 50, "y": 50, "width": 10, "height": 10, "rotation": 90}
    first |= {"direction": "left", "labels": ["carrying"]}
    second |= {"direction": "bi", "labels": ["near"]}
    (record,) = read(task | {"data": {"image": "/data/upload/3/0a1b2c3d-my%20photo.jpg"}})
    assert (record.image, record.objects[0].box) == ("my photo.jpg", (130, 100, 150, 130))
    assert record.relations == [
        Relation(1, "carrying", 0),
        Relation(1, "near", 0),
        Relation(0, "near", 1),
    ]


def test_only_the_latest_annotation_that_was_not_skipped_counts(task):
    older, skipped = {"result": [], "updated_at": "2026"}, {"result": [], "was_cancelled": True}
    annotations = [task["annotations"][0] | {"updated_at": "2027"}, older, skipped]
    untouched = {"data": {"image": "b.jpg"}, "predictions": task["predictions"]}
    assert read(task | {"annotations": annotations}, untouched) == [RECORD]


def test_nothing_is_lost_without_a_word(task):
    Path("graphs.jsonl").write_text("mine")
    with pytest.raises(InputError, match="there already"):
        read(task)
    task["annotations"][0]["result"][-1]["labels"] = []
    with pytest.raises(InputError, match=r"a&b\.png: a relation lacks a predicate"):
        read(task)
    with pytest.raises(InputError, match="not JSON-MIN"):
        read({"image": "a.jpg", "label": []})


CALL = """const [path, body, done] = arguments, headers = {"Content-Type": "application/json"};
    fetch(path, body ? {method: "POST", headers, body: JSON.stringify(body)} : {})
        .then(answer => answer.json()).then(done)"""


@pytest.mark.skipif(not shutil.which("label-studio"), reason="label-studio is not on PATH")
def test_a_draft_comes_back_from_a_real_label_studio(task, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url, account = f"http://127.0.0.1:{port}", {"email": "a@example.com", "password": "test-only-1"}
    settings = {
        "LOCAL_FILES_SERVING_ENABLED": "true",
        "LOCAL_FILES_DOCUMENT_ROOT": str(tmp_path),
        "BASE_DATA_DIR": str(tmp_path / "server"),
        "USERNAME": account["email"],
        "PASSWORD": account["password"],
        "LATEST_VERSION_CHECK": "false",
        "COLLECT_ANALYTICS": "false",
        "SENTRY_DSN": "",
        "FRONTEND_SENTRY_DSN": "",
    }
    environment = os.environ | {f"LABEL_STUDIO_{name}": value for name, value in settings.items()}
    command = [
        "label-studio",
        "start",
        "--no-browser",
        "--internal-host=127.0.0.1",
        f"--port={port}",
    ]
    with subprocess.Popen(command, env=environment) as server, chromium(tmp_path) as driver:

        def until(condition):
            return WebDriverWait(driver, 400, 1, [OSError]).until(lambda _: condition())

        def call(path, body=None):
            return driver.execute_async_script(CALL, f"/api/{path}", body)

        try:
            until(lambda: server.poll() is not None or urlopen(f"{url}/health").close() is None)
            resize(driver, 1400, 900)
            driver.get(f"{url}/user/login/")
            for name, value in account.items():
                (field := driver.find_element("name", name)).send_keys(value)
            field.submit()
            until(lambda: "login" not in driver.current_url)
            config = Path("studio/config.xml").read_text()
            project = call("projects", {"title": "Test", "label_config": config})["id"]
            call("storages/localfiles", {"project": project, "path": str(tmp_path / "photos")})
            call(f"projects/{project}/import", json.loads(Path("studio/tasks.json").read_text()))
            driver.get(f"{url}/projects/{project}/data?labeling=1")
            until(lambda: driver.find_elements("css selector", ".konvajs-content canvas"))
            driver.save_screenshot(tmp_path / "editor.png")
            driver.find_element("css selector", "button[name=submit]").click()
            exported = until(lambda: call(f"projects/{project}/export?exportType=JSON"))
        finally:
            server.terminate()
    assert read(*exported) == [RECORD]
