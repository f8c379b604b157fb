"""The `ovsgt` command. Each subcommand imports its own needs, so that `--help` is instant."""

import sys

import typer

from ovsgt.cli import (
    analysis,
    download,
    export,
    fetch,
    label_studio,
    options,
    predict,
    project,
    questions,
    score,
)

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


@app.callback()
def main() -> None:
    """Scene graphs from photos, over any predicates that you name."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]


for command in (
    predict.predict,
    questions.ask,
    questions.search,
    export.export,
    project.init,
    fetch.fetch,
    download.download,
    project.tables,
    analysis.experiments,
    analysis.compare,
    analysis.explain,
    project.finetune,
    score.score,
    label_studio.to_label_studio,
    label_studio.from_label_studio,
):
    app.command(cls=options.Command)(command)
