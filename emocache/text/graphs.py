"""Caption graphs (de Lima Costa et al. 2023, section 3.1), built for all photos at once.

Each distinct word of a caption owns a block of nodes, and blocks share nothing:

    nodes               edge from      weight
    the word            other words    how often it follows that word, as a share
    one a label         the word       P(label | word)
    2 moods             the word       the word's pleasantness
    5 related           the word       the word's polarity
    25 second related   their parent   the parent's polarity

Every node also has a self-loop of weight 1. A graph lists its edges block by block, then those
between words.
"""

from collections.abc import Iterable, Mapping
from enum import IntEnum
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib.stride_tricks import sliding_window_view

from emocache.errors import InputError
from emocache.text.counts import Corpus, People, WordCounts, Words, divide, numbered
from emocache.text.lexicon import Entry, neutral_entry
from emocache.text.senticnet import MOODS, RELATED

NO_WORD = "none"
"""Stands in for a caption with no word left. Its graph holds only the overall label shares."""

GRAPHS = pa.schema(
    {
        "image_id": pa.string(),
        "nodes": pa.list_(pa.int32()),
        "kinds": pa.list_(pa.int8()),
        "source": pa.list_(pa.int32()),
        "target": pa.list_(pa.int32()),
        "weights": pa.list_(pa.float32()),
    }
)


class Kind(IntEnum):
    WORD = 0
    EMOTION = 1
    MOOD = 2
    RELATED = 3
    SECOND_RELATED = 4


class GraphBatch(NamedTuple):
    """Graphs laid end to end. `source` and `target` number the nodes of the whole batch."""

    nodes: np.ndarray
    kinds: np.ndarray
    source: np.ndarray
    target: np.ndarray
    weights: np.ndarray
    node_counts: np.ndarray
    edge_counts: np.ndarray


class Blocks(NamedTuple):
    """Graphs before their edges are listed. `nodes` and `weights` have a row for each block."""

    vocabulary: list[str]
    sizes: np.ndarray
    """How many blocks each photo has."""
    nodes: np.ndarray
    weights: np.ndarray
    """Of the edge into each node but the word."""
    left: np.ndarray
    right: np.ndarray
    """The blocks that each edge between words leaves (sorted) and enters."""
    link_weights: np.ndarray


def build_blocks(
    words: Words,
    lexicon: Mapping[str, Entry | None],
    counts: WordCounts,
    labels: list[str],
    word_edges: str,
    leave_out: np.ndarray | None = None,
) -> Blocks:
    """The graphs of any photos. `leave_out` is photos by labels: what each of them added to `counts`."""
    return _build_blocks(Corpus(words, []), lexicon, counts, labels, word_edges, leave_out)


def _build_blocks(
    corpus: Corpus,
    lexicon: Mapping[str, Entry | None],
    counts: WordCounts,
    labels: list[str],
    word_edges: str,
    leave_out: np.ndarray | None,
) -> Blocks:
    if word_edges not in ("next", "all"):
        raise InputError(f"word_edges is {word_edges!r}. Use 'next' or 'all'.")
    # Words that the lexicon lacks get no nodes but still count, as in the table `word_word`.
    known = _entries(corpus.names, lexicon)
    photo, word, uses = _blocks(corpus, np.array([name in known for name in corpus.names], bool))
    used, entry_of_block = np.unique(word, return_inverse=True)
    names = [corpus.names[number] if number >= 0 else NO_WORD for number in used]
    vocabulary, nodes, sentic_weights = _describe(names, _entries(names, lexicon), labels)

    rows = {name: row for row, name in enumerate(counts.names)}
    counted = np.array([*(rows.get(name, -1) for name in corpus.names), -1])[word]
    own = np.zeros((corpus.photo_count, len(labels))) if leave_out is None else leave_out
    shares = _emotion_weights(counts, counted, uses, own.astype(np.float32)[photo])
    weights = np.hstack([shares, sentic_weights[entry_of_block]])
    sizes = np.bincount(photo, minlength=corpus.photo_count)
    left, right = _word_links(sizes, word_edges)
    links = _link_weights(counts, counted[left], counted[right]).astype(np.float32)
    return Blocks(vocabulary, sizes, nodes[entry_of_block], weights, left, right, links)


def build_graphs(
    words: Words,
    lexicon: Mapping[str, Entry | None],
    people: People,
    labels: list[str],
    *,
    window: int = 3,
    word_edges: Literal["next", "all"] = "next",
) -> tuple[list[str], pa.Table]:
    """The sorted vocabulary, and a row of `GRAPHS` for each photo of `words`.

    Weights are counted over `people`, and no graph's weights depend on its own photo's labels.
    `word_edges` joins each word to the next, or to every other word in both directions.
    """
    corpus = Corpus(words, people)
    own = corpus.photo_labels(labels)
    blocks = _build_blocks(corpus, lexicon, corpus.counts_of(own, window), labels, word_edges, own)
    if not words:
        return [], GRAPHS.empty_table()
    sizes, bounds = blocks.sizes.tolist(), np.append(0, blocks.sizes.cumsum())
    shapes = {size: _shape(size, len(labels), word_edges) for size in set(sizes)}
    kinds, source, target = (np.concatenate([shapes[size][part] for size in sizes]) for part in range(3))
    weights = _edge_weights(blocks, bounds, len(labels))
    node_bounds = bounds * blocks.nodes.shape[1]
    columns = {
        "image_id": list(words),
        "nodes": pa.ListArray.from_arrays(node_bounds, blocks.nodes.ravel()),
        "kinds": pa.ListArray.from_arrays(node_bounds, kinds),
        "source": pa.ListArray.from_arrays(weights.offsets, source),
        "target": pa.ListArray.from_arrays(weights.offsets, target),
        "weights": weights,
    }
    return blocks.vocabulary, pa.table(columns, GRAPHS)


def _shape(size: int, label_count: int, word_edges: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The kinds, sources and targets that all graphs of `size` blocks share."""
    kinds, source, target = block_layout(label_count)
    firsts, (left, right) = (
        np.arange(size, dtype=np.int32) * len(kinds),
        _word_links(np.array([size]), word_edges),
    )
    ends = (
        np.append(firsts[:, None] + source, firsts[left]),
        np.append(firsts[:, None] + target, firsts[right]),
    )
    return np.tile(kinds, size), *ends


def _edge_weights(blocks: Blocks, bounds: np.ndarray, label_count: int) -> pa.ListArray:
    """Each graph's weights, where `bounds` gives its first block. The ones that stay are the self-loops'."""
    edges, links = len(block_layout(label_count)[1]), np.searchsorted(blocks.left, bounds)
    weights = np.ones(bounds[-1] * edges + links[-1], np.float32)
    starts = np.arange(bounds[-1]) * edges + links[:-1].repeat(blocks.sizes)
    sliding_window_view(weights, blocks.weights.shape[1], writeable=True)[starts] = blocks.weights
    weights[bounds[1:].repeat(np.diff(links)) * edges + np.arange(links[-1])] = blocks.link_weights
    return pa.ListArray.from_arrays(bounds * edges + links, weights)


def flatten(graphs: pa.Table) -> GraphBatch:
    """Any rows of a `GRAPHS` table as one batch, in writable arrays. Indices and counts are int64."""

    def values(column: str, dtype: type) -> np.ndarray:
        return pc.list_flatten(graphs[column]).to_numpy().astype(dtype)

    def lengths(column: str) -> np.ndarray:
        return pc.list_value_length(graphs[column]).to_numpy().astype(np.int64)

    node_counts, edge_counts = lengths("nodes"), lengths("source")
    shift = np.repeat(node_counts.cumsum() - node_counts, edge_counts)
    source, target = values("source", np.int64), values("target", np.int64)
    source += shift
    target += shift
    nodes, kinds, weights = values("nodes", np.int64), values("kinds", np.int8), values("weights", np.float32)
    return GraphBatch(nodes, kinds, source, target, weights, node_counts, edge_counts)


def _entries(words: Iterable[str], lexicon: Mapping[str, Entry | None]) -> dict[str, Entry]:
    """The entries that exist. SenticNet's own "none" is sad and disgusted, so it is not used."""
    found = {word: neutral_entry(word) if word == NO_WORD else lexicon.get(word) for word in words}
    return {word: entry for word, entry in found.items() if entry is not None}


def block_layout(label_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A block's kinds, sources and targets: an edge into each node but the word, then the self-loops."""
    kinds = np.repeat(
        np.array(list(Kind), np.int8), [1, label_count, len(MOODS), len(RELATED), len(RELATED) ** 2]
    )
    nodes = np.arange(len(kinds), dtype=np.int32)
    parents = np.zeros_like(nodes)
    parents[kinds == Kind.SECOND_RELATED] = nodes[kinds == Kind.RELATED].repeat(len(RELATED))
    return kinds, np.concatenate([parents[1:], nodes]), np.concatenate([nodes[1:], nodes])


def _describe(
    words: list[str], entries: Mapping[str, Entry], labels: list[str]
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The vocabulary, and for each word its block's node ids and the weights that SenticNet gives."""
    blocks = [
        [word, *labels, *own["moods"], *own["related"], *own["second_related"]]
        for word in words
        for own in [entries[word]]
    ]
    vocabulary = sorted(set(chain.from_iterable(blocks)))
    nodes = numbered(blocks, vocabulary)[1].astype(np.int32).reshape(-1, len(block_layout(len(labels))[0]))
    values = np.zeros((len(words), 2 + len(RELATED)), np.float32)
    for row, word in enumerate(words):
        values[row] = (
            entries[word]["pleasantness"],
            entries[word]["polarity"],
            *entries[word]["related_polarity"],
        )
    return vocabulary, nodes, values.repeat([len(MOODS)] + [len(RELATED)] * (1 + len(RELATED)), axis=1)


def _blocks(corpus: Corpus, known: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each block's photo, word, and uses of that word in the caption, in order. Word -1 is `NO_WORD`."""
    kept = known[corpus.word]
    wordless = np.flatnonzero(np.bincount(corpus.photo[kept], minlength=corpus.photo_count) == 0)
    photo = np.append(corpus.photo[kept], wordless)
    word = np.append(corpus.word[kept], np.full(len(wordless), -1))
    _, first, uses = np.unique(photo * (len(known) + 1) + word, return_index=True, return_counts=True)
    order = np.lexsort((first, photo[first]))
    return photo[first[order]], word[first[order]], uses[order]


def _emotion_weights(counts: WordCounts, word: np.ndarray, uses: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Equation 1, less each block's `own` labels. Failing that, the overall shares; or equal shares."""
    # Whole numbers up to 16 million are exact in float32, so no sum here depends on its order.
    shares = np.pad(counts.labels.astype(np.float32), ((0, 1), (0, 0)))[word]
    shares -= (uses * (word >= 0)).astype(np.float32)[:, None] * own
    unseen = np.einsum("ij->i", shares) == 0
    overall = counts.overall - own[unseen]
    shares[unseen] = np.where(overall.any(axis=1, keepdims=True), overall, 1)
    shares /= np.einsum("ij->i", shares)[:, None]
    return shares


def _word_links(sizes: np.ndarray, word_edges: str) -> tuple[np.ndarray, np.ndarray]:
    """The blocks that each edge between words leaves (sorted) and enters, given each photo's block count."""
    position = positions(sizes)
    if word_edges == "next":
        right = np.flatnonzero(position)
        return right - 1, right
    partners = sizes.repeat(sizes)
    left = np.arange(len(position)).repeat(partners)
    right = left - position[left] + positions(partners)
    return left[left != right], right[left != right]


def _link_weights(counts: WordCounts, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The count of each pair as a share of all the pairs that its left word begins. Word -1 has none."""
    word, other, times = counts.pairs
    if not len(times):
        return np.zeros(len(left))
    size = len(counts.names) + 1
    pairs, wanted = word * size + other, left * size + right
    at = np.searchsorted(pairs, wanted).clip(max=len(pairs) - 1)
    return divide(times[at] * (pairs[at] == wanted), np.bincount(word, times, size)[left])


def positions(sizes: np.ndarray) -> np.ndarray:
    """Each element's position in its group: sizes 2, 3 give 0, 1, 0, 1, 2."""
    return np.arange(sizes.sum()) - np.repeat(sizes.cumsum() - sizes, sizes)
