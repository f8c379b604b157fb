"""A training's curves while it runs: for `dvc plots`, DVC's editor extension and TensorBoard."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from dvclive import Live
from scmrepo.exceptions import SCMError

from ovsgt.core.errors import InputError
from ovsgt.training.loop import Log

FOLDER = "metrics/live"


class _Live(Live):
    def _init_dvc(self) -> None:
        with suppress(SCMError):  # DVCLive 3.49 fails in a project that has no commit yet.
            super()._init_dvc()


@contextmanager
def curves() -> Iterator[Log]:
    """What to call with every epoch so far, so that a resumed run has its earlier ones too."""
    with ExitStack() as stack:
        board, logged = None, 0
        if folder := os.environ.get("OVSGT_TENSORBOARD"):
            if not find_spec("tensorboard"):
                raise InputError("OVSGT_TENSORBOARD is set; run pip install tensorboard")
            from torch.utils.tensorboard import SummaryWriter

            run = Path(
                os.environ.get("DVC_ROOT", ""), folder, os.environ.get("DVC_EXP_NAME", "workspace")
            )
            board = stack.enter_context(SummaryWriter(run, purge_step=0))
        live = stack.enter_context(_Live(FOLDER, save_dvc_exp=False, dvcyaml=None))

        def log(history: list[dict[str, float]]) -> None:
            nonlocal logged
            for figures in history[logged:]:
                live.step = int(figures["epoch"])
                for name in sorted(figures.keys() - {"epoch"}):
                    live.log_metric(name, round(figures[name], 4))
                    if board:
                        board.add_scalar(name, figures[name], live.step)
                        board.flush()
                live.sync()
            logged = len(history)

        yield log
