"""`emocache predict`."""

import json
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from emocache.cli.evaluate import RecipeFileOption, RunsOption
from emocache.cli.options import DeviceOption, JsonOption, StoreOption
from emocache.cli.output import print_json, print_table, progress_bars, remark
from emocache.engine.request import DEFAULT_STORE

MOST_LABELS = 5


def predict(
    run: str,
    /,
    *photos: Path,
    store: StoreOption = DEFAULT_STORE,
    boxes: Path | None = None,
    draw: Path | None = None,
    settings: Annotated[list[str] | None, Parameter(name="--set")] = None,
    stage_file: list[Path] | None = None,
    recipe_file: RecipeFileOption = None,
    runs: RunsOption = None,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> int:
    """Predict emotions for new photos, through the stages that the run was trained on.

    Parameters
    ----------
    run
        The run's name.
    photos
        Photos, or folders of them.
    boxes
        A table of photos and boxes, in place of finding the people.
    draw
        A folder for annotated pictures.
    settings
        A setting that the run does not depend on, such as detect.threshold=0.7.
    stage_file
        The Python file of a stage of your own that the run reads.
    """
    from emocache.predict import drawing
    from emocache.predict import photos as new

    with progress_bars() as progress:
        result = new.predict(
            run,
            photos,
            store,
            boxes=boxes,
            settings=settings or (),
            stage_files=stage_file or (),
            recipe_file=recipe_file,
            runs=runs,
            device=device,
            progress=progress,
        )
    people = result.people
    if as_json:
        print_json({"people": json.loads(people.to_json(orient="records")), "left_out": result.left_out})
    elif len(people):
        vad = [name for name in new.VAD if people[name].notna().any()]
        print_table(
            ["photo", "box", "emotions", *vad],
            (
                [
                    person["photo"],
                    " ".join(map(str, person[new.BOX])),
                    ", ".join(drawing.likeliest(person, MOST_LABELS)),
                    *(f"{person[name]:.1f}" for name in vad),
                ]
                for _, person in people.iterrows()
            ),
            text_columns=3,
        )
    for id_, reason in result.left_out.items():
        remark(f"{id_}: {reason}")
    if draw:
        remark(f"Pictures drawn in {draw}: {len(drawing.draw(people, draw))}")
    return 2 if result.failed and not len(people) else 0
