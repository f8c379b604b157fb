"""`data.root` → splits, vocabulary, boxes and relations; and the list of its photos."""

from pathlib import Path

from ovsgt.core.errors import exit_on_error
from ovsgt.data.photo_list import list_photos
from ovsgt.data.prepare import DataParams, prepare
from ovsgt.runtime import files
from stages.common import ANNOTATIONS, PHOTOS, read_params

if __name__ == "__main__":
    with exit_on_error():
        params = read_params(DataParams, "data")
        print("Running on cpu in fp32", flush=True)
        annotations, account = prepare(params)
        files.save(ANNOTATIONS, annotations)
        files.save(PHOTOS, list_photos(annotations, Path(params.root)))
        print(account)
