"""`ovsgt predict`."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ovsgt.cli.options import MODEL, WORDS
from ovsgt.core.errors import InputError, ModelError, exit_on_error, printable

if TYPE_CHECKING:
    from ovsgt.viz.scene_graph import SceneGraph


def predict(
    paths: Annotated[list[Path], typer.Argument(metavar="PHOTO_FOLDER_OR_VIDEO...")],
    out: Annotated[
        Path | None, typer.Option(help="Write graphs.jsonl, pictures and index.html here.")
    ] = None,
    model: Annotated[Path | None, typer.Option(help=MODEL)] = None,
    objects: Annotated[str | None, typer.Option(help=f"The names to look for. {WORDS}")] = None,
    predicates: Annotated[str | None, typer.Option(help=f"Your own predicates. {WORDS}")] = None,
    boxes: Annotated[
        Path | None, typer.Option(help="Your own boxes: JSONL, COCO or a folder of YOLO files.")
    ] = None,
    classes: Annotated[
        Path | None,
        typer.Option(help="Their names: YOLO's list, or the annotations of COCO results."),
    ] = None,
    fps: Annotated[
        float | None, typer.Option(help="A video's frames to read a second. [default: 2]")
    ] = None,
    top: Annotated[
        int | None,
        typer.Option(
            min=1, help="The N best relations, however unsure. [default: the confident ones]"
        ),
    ] = None,
    min_score: Annotated[
        float | None, typer.Option(min=0, help="Every pair whose best predicate scores this much.")
    ] = None,
    balance: Annotated[
        float | None,
        typer.Option(min=0, help="With --top, favour rare predicates. [default: the model's]"),
    ] = None,
    detector: Annotated[
        str | None, typer.Option(help="Another detector to find the boxes, by name or folder.")
    ] = None,
    coco: Annotated[
        bool, typer.Option("--coco", help="Also write COCO with relations into --out.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSONL records.")] = False,
) -> None:
    """Find the relations in photos and videos."""
    from ovsgt.data.word_lists import read_words
    from ovsgt.prediction.box_files import read_boxes
    from ovsgt.prediction.folders import VIDEOS, find_photos
    from ovsgt.prediction.model import Request, load
    from ovsgt.prediction.output import hold, open_output
    from ovsgt.prediction.run import Run

    videos = [path for path in paths if path.suffix.lower() in VIDEOS and not path.is_dir()]
    stills = [path for path in paths if path not in videos]
    mistakes = {
        "--coco writes into --out; give that too": coco and not out,
        "--boxes and --detector both give the boxes; keep one": boxes and detector,
        "--classes names the classes of --boxes; give that too": classes and not boxes,
        "--fps is for videos; name one": fps is not None and not videos,
        "--boxes, --coco and --top are for photos; remove them, or the video": (
            videos and (boxes or coco or top)
        ),
    }
    failures = 0
    with exit_on_error(), ExitStack() as stack:
        for mistake in filter(mistakes.get, mistakes):
            raise InputError(mistake)
        photos = find_photos(stills, _say) if stills else []
        lists = {"objects": objects, "predicates": predicates}
        vocabularies = {key: read_words(text) for key, text in lists.items() if text is not None}
        request = Request.of(**vocabularies, top=top, min_score=min_score, balance=balance)
        given = read_boxes(boxes, classes, photos) if boxes else None
        run = Run(load(model, detector=detector), request, given)
        if videos:
            from ovsgt.video.output import VideoOutput
            from ovsgt.video.watch import FPS, Watcher

            watcher = Watcher(run.model, request, FPS if fps is None else fps)
        if out:
            stack.enter_context(hold(out))
        if photos:
            with open_output(out, photos, coco) if out else nullcontext() as output:
                failures += _show(run(photos, output), as_json, total=len(photos), unit="photo")
            if out:
                _say(f"Open {out / 'index.html'}")
        for video in videos:
            written = VideoOutput(out, video, watcher) if out and video.is_file() else None
            graphs = written.graphs() if written else watcher.graphs(video)
            failures += _show(_until_failure(graphs), as_json, unit="frame")
            if written and written.folder.exists():
                _say(f"See {written.folder}")
    if failures:
        kinds = " and ".join(["photos"] * bool(photos) + ["videos"] * bool(videos))
        raise SystemExit(f"{failures} of {len(photos) + len(videos)} {kinds} could not be done")


def _say(note: str) -> None:
    print(printable(note), file=sys.stderr)


def _until_failure(graphs: Iterable[SceneGraph]) -> Iterator[SceneGraph | InputError]:
    try:
        yield from graphs
    except ModelError:
        raise
    except InputError as error:
        yield error


def _show(results: Iterable[SceneGraph | InputError], as_json: bool, **options: Any) -> int:
    """Print each graph, or why there is none. Returns the number of failures."""
    from ovsgt.runtime.progress import progress

    failures = 0
    with progress(results, "Predicting", **options) as bar:
        for result in bar:
            bar.clear()
            if isinstance(result, InputError):
                failures += 1
                _say(f"error: {result}")
            else:
                print(json.dumps(result.to_dict()) if as_json else result, flush=True)
    return failures
