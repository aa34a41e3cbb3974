"""`context-gin` on stores other than the one that it was trained on."""

import json

import numpy as np
import pytest

from emocache.errors import InputError
from emocache.predict.photos import predict
from emocache.train import evaluate
from tests.builders import write_table
from tests.papers.builders import fill, fit, scores, small_stages


def test_a_store_with_fewer_labels_gets_the_same_scores(store, data, rows, tmp_path):
    _, val = fit("context-gin", store)
    renamed = [row | {"labels": row["labels"].replace("Anger", "Fear")} for row in rows]
    result = evaluate("run", store, split="val", on=fill(tmp_path / "other", data, renamed), resamples=0)
    assert np.allclose(scores(result["predictions"]), val)


def test_words_that_the_lexicon_has_yet_to_read_are_not_dropped(store, data, rows):
    captions = json.loads((data / "captions.json").read_text())
    (data / "captions.json").write_text(json.dumps(captions | {"p000.png": "dog newcomer"}))
    with pytest.raises(InputError, match=r"not finished lexicon.*'newcomer'"):
        fit("context-gin", fill(store, data, rows, stages=["words"]))


def test_a_caption_with_no_known_word_is_predicted_alone_as_among_others(store, data, rows):
    def first(count):
        boxes = write_table(data / "new.csv", rows[:count])
        with small_stages():
            result = predict("run", [], store, boxes=boxes, settings=[f"caption.file={data / 'new.json'}"])
        return result.people["score_Fear"][0]

    fit("context-gin", store)
    (data / "new.json").write_text(json.dumps({"p000.png": "unlisted", "p001.png": "dog"}))
    assert first(1) == pytest.approx(first(3), abs=1e-5)
