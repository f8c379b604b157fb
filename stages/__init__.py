"""One module for each stage of `dvc.yaml`: read params, call the library, write outputs."""
