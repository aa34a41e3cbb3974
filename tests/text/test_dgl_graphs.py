import sys
from importlib.util import find_spec

import numpy as np
import pytest

from emocache.errors import EmocacheError
from emocache.text.dgl_graphs import to_dgl
from emocache.text.graphs import build_graphs
from tests.text.builders import LABELS, LEXICON

needs_dgl = pytest.mark.skipif(find_spec("dgl") is None, reason="DGL is not installed")


@pytest.fixture
def built():
    words = {"a": ["dog", "run", "sea"], "b": [], "c": ["hat", "dog"]}
    vocabulary, graphs = build_graphs(words, LEXICON, [("a", ["Peace"]), ("c", ["Anger"])], LABELS)
    return graphs, np.random.default_rng(0).random((len(vocabulary), 4)).astype(np.float16)


@needs_dgl
def test_the_batch_unbatches_to_the_rows_and_prints_nothing(built, capfd):
    graphs, vectors = built
    batch = to_dgl(graphs, vectors)
    assert capfd.readouterr() == ("", "")
    import dgl

    assert batch.batch_size == 3
    for graph, row in zip(dgl.unbatch(batch), graphs.to_pylist(), strict=True):
        assert [ends.tolist() for ends in graph.edges()] == [row["source"], row["target"]]
        assert graph.edata["weight"].tolist() == row["weights"]
        assert graph.ndata["word"].tolist() == row["nodes"]
        assert graph.ndata["kind"].tolist() == row["kinds"]
        assert graph.ndata["feat"].tolist() == vectors[row["nodes"]].tolist()
    means = [vectors[nodes].mean(axis=0, dtype=float) for nodes in graphs["nodes"].to_pylist()]
    np.testing.assert_allclose(dgl.mean_nodes(batch, "feat"), means, rtol=1e-5)


@needs_dgl
def test_no_rows_give_an_empty_batch(built):
    graphs, vectors = built
    batch = to_dgl(graphs.slice(0, 0), vectors)
    assert (batch.batch_size, batch.num_nodes()) == (0, 0)


def test_without_dgl_the_error_says_what_is_needed(built, monkeypatch):
    monkeypatch.setitem(sys.modules, "dgl", None)
    with pytest.raises(EmocacheError, match=r"dgl 1\.1\.3.*Python 3\.11"):
        to_dgl(*built)
