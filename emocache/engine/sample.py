"""`--limit`: a stable sample of photos from every split."""

from collections import defaultdict

import pyarrow as pa

from emocache.store.files import digest


def sample_photos(images: pa.Table, people: pa.Table, limit: int) -> set[str]:
    """Splits are drawn in proportion, with at least one photo each. A larger limit holds a smaller one."""
    readable = set(images.drop_null()["image_id"].to_pylist())
    by_split = defaultdict(set)
    for image_id, split in zip(people["image_id"].to_pylist(), people["split"].to_pylist(), strict=True):
        if image_id in readable or not readable:
            by_split[split].add(image_id)
    turns = sorted(
        (rank / len(ids), -len(ids), image_id)
        for ids in by_split.values()
        for rank, image_id in enumerate(sorted(ids, key=lambda id_: digest(id_.encode())))
    )
    return set(list(dict.fromkeys(image_id for *_, image_id in turns))[:limit])
