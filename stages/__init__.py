"""One module for each stage of `dvc.yaml`: read params, call the library, write outputs."""

from ovsgt.runtime.memory import keep_freed_memory

keep_freed_memory()  # It changes no output, and so is no dependency of any stage.
