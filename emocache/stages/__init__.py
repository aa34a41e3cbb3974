"""The stages. A stage of your own needs only the names below."""

from emocache.errors import RowError
from emocache.stages.contracts import CorpusStage, Row, RowStage, Settings

__all__ = ["CorpusStage", "Row", "RowError", "RowStage", "Settings"]
