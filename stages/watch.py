"""`python -m stages.watch FOLDER`: renew the links through which DVC notices changed folders.

Further arguments only make DVC rerun the stage. It must have no `deps` or `params`, or the run
cache would restore its folder without the links. The stages that read through the links run this
again, in case a folder has appeared since.
"""

import sys
from pathlib import Path

from ovsgt.core.errors import exit_on_error
from ovsgt.project import release
from ovsgt.project.watch import watch

if __name__ == "__main__":
    with exit_on_error():
        release.check()
        watch(Path(sys.argv[1]))
