"""`data.root` → splits, vocabulary, boxes and relations."""

from ovsgt.core.errors import exit_on_error
from ovsgt.data.prepare import DataParams, prepare
from ovsgt.runtime import files
from stages.common import ANNOTATIONS, read_params

if __name__ == "__main__":
    with exit_on_error():
        annotations, account = prepare(read_params(DataParams, "data"))
        files.save(ANNOTATIONS, annotations)
        print(account)
