"""`face_box`: where each person's face is. A person whose face cannot be seen has an empty row."""

import pyarrow as pa

from emocache.stages.contracts import Row, RowStage

SIDES = ("x1", "y1", "x2", "y2")


class FaceBox(RowStage):
    name = "face_box"
    unit = "person"
    reads = ("pixels", "box", "boxes")
    columns = dict.fromkeys((*SIDES, "votes"), pa.int32())
    batch_size = 32
    seconds = 0.05

    def load(self) -> None:
        from emocache.models.pretrained.haar import FaceFinder

        self.finder = FaceFinder(self.runtime.threads)

    def compute(self, batch: list[Row]) -> list[Row | None]:
        """A photo's faces are shared out among all its people, whichever of them are in the batch."""
        results: list[Row | None] = []
        photo, boxes, faces = None, list[list[int]](), []
        for row in batch:
            if row["pixels"] is not photo or row["boxes"] != boxes:
                photo, boxes = row["pixels"], row["boxes"]
                faces = self.finder.faces(photo, boxes)
            face = faces[boxes.index(row["box"])]
            results.append(dict(zip(self.columns, (*face.box, face.votes), strict=True)) if face else None)
        return results
