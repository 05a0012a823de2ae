"""Rows and searches on which recall is hard to keep, for a quick test and for the benchmark."""

from contextlib import contextmanager

import numpy as np

from nearkin.quantize.training.holdout import is_held_out
from tests.recall.filling import add_at_once
from tests.recall.scene import Scene, Searches, add_all, added_beside_a_writer, adding_last, plain


def text(m, rng):
    rows, queries, animals = m.text, m.text_queries, m.topics == 5
    drawn = rng.integers(len(rows), size=(len(queries), 20))
    kinds = plain(
        **m.other_text,
        the_sum_of_two_texts=queries + rng.permutation(queries),
        the_sum_of_three_rows=rows[drawn[:, :3]].sum(1),
        the_mean_of_20_rows=rows[drawn].mean(1),
        random_directions=rng.standard_normal(queries.shape),
    )
    others = Searches(rows[animals][: len(queries)], {"group": {"$ne": 5}}, ~animals)
    return Scene("cosine", rows, queries, kinds | {"own topic filtered out": [others]}, m.topics)


def pictures(m, rng):
    def flat(images):
        return images.reshape(len(images), -1)

    side = m.pictures.shape[1]
    middle = slice(side // 4, side - side // 4)
    no_bottom, no_middle = m.picture_queries.copy(), m.picture_queries.copy()
    no_bottom[:, side // 2 :] = no_middle[:, middle, middle] = 0
    kinds = plain(
        bottom_half_blanked=flat(no_bottom),
        middle_blanked=flat(no_middle),
        negatives=flat(m.pictures.max() - m.picture_queries),
    )
    return Scene("l2", flat(m.pictures), flat(m.picture_queries), kinds)


def tokens(m, rng):
    return Scene("dot", m.tokens, m.token_queries, plain(another_layer=m.other_layer))


def documents(m, rng):
    """Each chunk is its document's vector plus 0.7 of its own."""
    count = min(100, (len(m.text) - 100) // 200)
    groups, own = np.arange(count).repeat(200), m.text[100 : 100 + 200 * count]
    owners = rng.integers(count, size=len(m.text_queries))
    queries = m.text[owners] + 0.7 * m.text_queries
    elsewhere = [
        Searches(queries[owners == group], {"group": {"$ne": group}}, groups != group)
        for group in np.unique(owners).tolist()
    ]
    kinds = {"own document filtered out": elsewhere} | plain(
        a_new_document=m.text_queries + 0.7 * rng.permutation(m.text_queries),
        a_chunk_without_its_document=rng.permutation(own)[: len(queries)],
    )
    return Scene("cosine", m.text[groups] + 0.7 * own, queries, kinds, groups)


def copies(m, rng):
    """The copied vector is one that calibration may draw as a query."""
    real, spare = m.text[:10_000], m.text[10_000:10_100]
    rows = np.vstack([real, spare[is_held_out(spare)][:1].repeat(3000, 0)])
    return Scene("cosine", rows, rows[-1000:], plain(real_queries=m.text_queries))


def placeholders(m, rng):
    rows, ids = np.vstack([np.ones((6000, m.text.shape[1])), m.text[:1000]]), np.arange(6000, 7000)
    kinds = plain(real_queries=m.text_queries) | {"real rows by id": [Searches(rows[ids], ids=ids)]}
    return Scene("cosine", rows, rows[:1000], kinds, fill=adding_last(1000))


def new_subject(m, rng):
    """Rows that lie close together, far from all that the model was trained on."""
    count, centre = len(m.text) // 25, rng.standard_normal(m.text.shape[1])
    centre /= np.linalg.norm(centre)
    rows = np.vstack([m.text[count:], centre + 0.3 * m.text[:count]])
    kinds = plain(that_subject=centre + 0.3 * m.text_queries)
    return Scene("cosine", rows, m.text_queries, kinds, fill=adding_last(count))


def unlike_samples(m, rng):
    rows = m.text[:20_000]
    samples = 3 + np.resize(m.pictures.astype(np.float32), (3000, rows.shape[1]))

    @contextmanager
    def fill(index, scene):
        index.add_samples(samples)
        index.train()
        with added_beside_a_writer(index, rows, range(len(rows))):
            yield

    return Scene("cosine", rows, samples[:1000], plain(real_queries=m.text_queries), fill=fill)


def sparse_queries(m, rng):
    """Only a query's eight largest values are left."""
    least = np.sort(abs(m.text_queries))[:, [-8]]
    kinds = plain(eight_values_left=m.text_queries * (abs(m.text_queries) >= least))
    return Scene("cosine", m.text[:30_000], m.text_queries, kinds)


def long_rows(m, rng):
    """Under dot, a late hundredth of the rows are three times as long as the rest."""
    rows = m.text[:30_000].copy()
    rows[-(count := len(rows) // 100) :] *= 3

    @contextmanager
    def fill(index, scene):
        add_at_once(index, rows[:-count])
        index.settle(3600)
        with added_beside_a_writer(index, rows[-count:], range(len(rows) - count, len(rows))):
            yield

    return Scene("dot", rows, m.text_queries, plain(real_queries=m.text_queries), fill=fill)


def two_modalities(m, rng):
    """Text and pictures in one index, with each searched for among the other."""
    words, images = m.text[:15_000], m.pictures.reshape(len(m.pictures), -1)[:15_000]
    images = images @ rng.standard_normal((images.shape[1], words.shape[1]))
    images /= np.linalg.norm(images, axis=1, keepdims=True)
    groups = np.repeat([0, 1], [len(words), len(images)])
    kinds = {
        "text among pictures": [Searches(m.text_queries, {"group": 1}, groups == 1)],
        "pictures among text": [Searches(images[:1000], {"group": 0}, groups == 0)],
    }
    return Scene("cosine", np.vstack([words, images]), m.text_queries, kinds, groups)


def uneven_density(m, rng):
    """Three tenths of the rows lie in three clumps, each ten times tighter than the last."""
    rows, queries = m.text[:30_000].copy(), m.text_queries
    tenth, kinds = len(rows) // 10, {}
    for clump, size in enumerate((0.1, 0.01, 0.001)):
        inside = slice(clump * tenth, (clump + 1) * tenth)
        rows[inside] = rows[-1 - clump] + size * rows[inside]
        kinds[f"in the clump of size {size}"] = [Searches(rows[-1 - clump] + size * queries)]
    beside = plain(beside_a_clump=0.4 * rows[-1] + 0.9 * queries)
    return Scene("l2", rows, queries, kinds | beside)


def uneven_lengths(m, rng):
    def stretched(vectors):
        return vectors * rng.lognormal(0, 0.25, (len(vectors), 1))

    kinds = plain(near_the_centre=0.3 * m.text_queries)
    return Scene("l2", stretched(m.text[:30_000]), stretched(m.text_queries), kinds)


def deleted_topic(m, rng):
    """The rows that the queries are about have just been deleted."""
    rows, topics = m.text[:30_000], m.topics[:30_000]

    @contextmanager
    def fill(index, scene):
        with add_all(index, scene):
            index.call("vectors/delete", filter={"group": 20})
            yield

    kinds = {"that topic": [Searches(rows[topics == 20][:1000], allowed=topics != 20)]}
    return Scene("cosine", rows, m.text_queries, kinds, topics, fill)


def signs(m, rng):
    """The rows keep only their signs, as binary embeddings do."""
    queries = m.text_queries
    kinds = plain(not_binary=queries, a_hundred_times_too_long=2000 * queries)
    return Scene("l2", np.sign(m.text[:30_000]), np.sign(queries), kinds)


def shared_offset(m, rng):
    """Under dot, an offset that all rows share makes them all nearly the same query."""
    words = next(iter(m.other_text.values()))
    return Scene("dot", m.text[:30_000] + 0.2, m.text_queries + 0.2, plain(bare_words=words))


def unscaled_features(m, rng):
    """Four of the values are thirty times the size of the rest."""
    scales = np.where(np.arange(m.text.shape[1]) < 4, 30, 1)
    queries = m.text_queries
    kinds = plain(
        those_values_zero=queries * (scales == 1), not_scaled_alike=queries * scales[::-1]
    )
    return Scene("l2", m.text[:30_000] * scales, queries * scales, kinds)


def positive_features(m, rng):
    """No value of a row is negative, as after a ReLU."""
    rows, queries = np.maximum(m.text[:30_000], 0), np.maximum(m.text_queries, 0)
    kinds = plain(one_less_another=queries - rng.permutation(queries), all_negative=-queries)
    return Scene("dot", rows, queries, kinds)


def scattered_and_whole(m, rng):
    """The filter keeps one row in twenty from everywhere, and all those of three topics."""
    rows = m.text[:60_000]
    kept = (rng.random(len(rows)) < 0.05) | np.isin(m.topics[: len(rows)], [5, 18, 20])
    words = next(iter(m.other_text.values()))
    kinds = {
        name: [Searches(queries, {"group": 1}, kept)]
        for name, queries in {"definitions": m.text_queries, "bare words": words}.items()
    }
    return Scene("cosine", rows, m.text_queries, kinds, kept.astype(int))


def uneven_documents(m, rng):
    """Documents of one to thousands of chunks, each searched for outside the ten largest."""
    own = m.text[1000:31_000]
    groups = np.minimum(rng.zipf(1.3, len(own)), 999)
    rows = m.text[groups] + 0.4 * own
    ids = np.flatnonzero(groups <= 10)[:1000]
    searches = Searches(rows[ids], {"group": {"$gt": 10}}, groups > 10, ids)
    return Scene("cosine", rows, rows[-1000:], {"by id, in other documents": [searches]}, groups)


def pictures_by_angle(m, rng):
    rows, queries = (some.reshape(len(some), -1) for some in (m.pictures, m.picture_queries))
    kinds = plain(half_the_pixels_lost=queries * (rng.random(queries.shape) < 0.5))
    return Scene("cosine", rows[:30_000], queries, kinds)


def few_heavy_tailed_values(m, rng):
    rows, queries = ((20 * some[:, :12]) ** 3 for some in (m.text[:60_000], m.text_queries))
    kinds = plain(anywhere_in_their_range=rng.uniform(rows.min(0), rows.max(0), queries.shape))
    return Scene("l2", rows, queries, kinds)


def conversation(m, rng):
    """Each row is most of the one before it, so the rows lie along one winding path."""
    rows = m.text[:30_000].copy()
    for at in range(1, len(rows)):
        rows[at] = 0.95 * rows[at - 1] + 0.3 * rows[at]
    is_recent, early = np.arange(len(rows)) >= 0.7 * len(rows), rows[: len(rows) // 2]
    turns = rng.permutation(early)[: len(m.text_queries)] + 0.3 * m.text_queries
    kinds = plain(single_turns=m.text_queries)
    kinds["early turns among recent ones"] = [Searches(turns, {"group": 1}, is_recent)]
    return Scene("cosine", rows, turns, kinds, is_recent.astype(int))


def products(m, rng):
    """Each row is the sum of one of 30 kinds, one of 30 brands, and a little of its own."""
    own, count = m.text[60:30_000], len(m.text_queries)

    def drawn(first, size):
        return m.text[first + rng.integers(30, size=size)]

    rows = drawn(0, len(own)) + drawn(30, len(own)) + 0.5 * own
    easy = drawn(0, count) + drawn(30, count) + 0.5 * m.text_queries
    return Scene("l2", rows, easy, plain(a_kind_with_no_brand=drawn(0, count) + m.text_queries))


def popular_items(m, rng):
    """Under dot, the rows' lengths follow a power law, and users like and dislike some rows."""
    rows = m.text[:30_000] * (1 + rng.pareto(5, (len(m.text[:30_000]), 1)))
    liked = rows[rng.integers(len(rows), size=(len(m.text_queries), 8))]
    tastes = np.einsum("qi,qid->qd", rng.standard_normal(liked.shape[:2]), liked)
    return Scene("dot", rows, m.text_queries, plain(mixed_tastes=tastes))


def boilerplate(m, rng):
    """A third of the rows are slight changes to 200 templates, and a filter keeps one in 12."""
    rows, templates, count = m.text[200:40_000].copy(), m.text[:200], len(m.text_queries)
    changed = np.flatnonzero(rng.random(len(rows)) < 1 / 3)
    rows[changed] = templates[rng.integers(200, size=len(changed))] + 0.3 * rows[changed]
    groups = rng.integers(12, size=len(rows))
    half_like = templates[rng.integers(200, size=count)] + 2 * m.text_queries
    kinds = {
        "real queries, filtered": [Searches(m.text_queries, {"group": 0}, groups == 0)],
        "a little like a template": [Searches(half_like, {"group": 0}, groups == 0)],
    }
    return Scene("cosine", rows, m.text_queries, kinds, groups)


def languages(m, rng):
    """Each text stands in four languages, each of which shifts it, and changes it a little."""
    texts, dimension = m.text[:8000], m.text.shape[1]
    shifts = 0.7 * rng.standard_normal((4, dimension)) / dimension**0.5
    groups = np.repeat(np.arange(4), len(texts))
    changes = m.text[rng.integers(len(m.text), size=len(groups))]
    rows, queries = np.tile(texts, (4, 1)) + shifts[groups] + 0.4 * changes, m.text_queries
    kinds = plain(in_no_language=queries)
    kinds["in another language"] = [Searches(queries + shifts[0], {"group": 1}, groups == 1)]
    return Scene("cosine", rows, queries + shifts[0], kinds, groups)


def drifting_model(m, rng):
    """The model behind the rows turns by a right angle from the first row to the last."""
    shuffled = rng.permutation(m.text.shape[1])

    def turned(vectors, angles):
        return np.cos(angles) * vectors + np.sin(angles) * vectors[:, shuffled]

    texts = m.text[:30_000]
    angles = np.linspace(0, np.pi / 2, len(texts))
    is_late = angles > 0.4 * np.pi
    kinds = plain(from_a_later_model=turned(m.text_queries, 0.7 * np.pi))
    kinds["the first model's, among late rows"] = [Searches(m.text_queries, {"group": 1}, is_late)]
    easy = turned(m.text_queries, np.pi / 4)
    return Scene("l2", turned(texts, angles[:, None]), easy, kinds, is_late.astype(int))


def noisy_copies(m, rng):
    """Two rows in three are noisy copies, which as queries are harder than the clean ones."""
    clean, queries = m.text[:30_000, :64], m.text_queries[:, :64]
    noisy = clean + 0.6 * clean.std() * rng.standard_normal((2, *clean.shape))
    return Scene("l2", np.vstack([clean, *noisy]), noisy[0], plain(clean_queries=queries))


def chunk_sizes(m, rng):
    """Sentences, paragraphs of 4 and pages of 16 share an index. A chunk keeps to one topic."""
    texts, count = m.text[:30_000], len(m.text_queries)
    by_topic = texts[np.argsort(m.topics[: len(texts)], kind="stable")]

    def chunks(size, number):
        starts = rng.integers(len(texts) - 500, size=(number, 1))
        return by_topic[starts + rng.integers(500, size=(number, size))].mean(1)

    sentences = texts[: len(texts) // 5]
    rows = np.vstack([sentences, chunks(4, 3 * len(sentences)), chunks(16, len(sentences))])
    groups = np.repeat([1, 4, 4, 4, 16], len(sentences))
    kinds = plain(sentences=m.text_queries, pages=chunks(16, count))
    kinds["sentences among pages"] = [Searches(m.text_queries, {"group": 16}, groups == 16)]
    return Scene("cosine", rows, chunks(4, count), kinds, groups)


def padded_rows(m, rng):
    """Four rows in five were cut to a quarter of their values, and padded with zeros to fit."""

    def cut(vectors):
        short = vectors * (np.arange(vectors.shape[1]) < vectors.shape[1] // 4)
        return short / np.linalg.norm(short, axis=1, keepdims=True)

    texts, queries = m.text[:30_000], m.text_queries
    is_whole = rng.random(len(texts)) < 0.2
    rows = np.where(is_whole[:, None], texts, cut(texts))
    kinds = plain(whole_queries=queries, cut_queries=cut(queries))
    kinds["whole queries among cut rows"] = [Searches(queries, {"group": 0}, ~is_whole)]
    return Scene("l2", rows, cut(queries), kinds, is_whole.astype(int))


def cold_items(m, rng):
    """Under dot, three items in four are so new that they are mostly their topic's mean."""
    texts, topics, queries = m.text[:30_000], m.topics[:30_000], m.text_queries
    means = np.zeros_like(texts)
    for topic in np.unique(topics):
        means[topics == topic] = texts[topics == topic].mean(0)
    is_new = rng.random(len(texts)) < 0.75
    learnt = np.where(is_new, rng.uniform(0.05, 0.3, len(texts)), 1)
    rows = means + learnt[:, None] * (texts - means)
    newcomers = rng.permutation(means)[: len(queries)] + 0.2 * queries
    kinds = plain(regular_users=queries, new_users=newcomers)
    kinds["regular users among new items"] = [Searches(queries, {"group": 1}, is_new)]
    return Scene("dot", rows, newcomers, kinds, is_new.astype(int))


SCENES = [
    text,
    pictures,
    tokens,
    documents,
    copies,
    placeholders,
    new_subject,
    unlike_samples,
    sparse_queries,
    long_rows,
    two_modalities,
    uneven_density,
    uneven_lengths,
    deleted_topic,
    signs,
    shared_offset,
    unscaled_features,
    positive_features,
    scattered_and_whole,
    uneven_documents,
    pictures_by_angle,
    few_heavy_tailed_values,
    conversation,
    products,
    popular_items,
    boilerplate,
    languages,
    drifting_model,
    noisy_copies,
    chunk_sizes,
    padded_rows,
    cold_items,
]
