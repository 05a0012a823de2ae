"""Against FAISS: recall from codes alone at equal bytes per row, and the time to train."""

from functools import partial
from importlib.metadata import version
from timeit import timeit

import faiss

from bench.contenders import nearkin_engine
from bench.contenders.base import K, cached_path
from bench.contenders.faiss_peer import faiss_metric
from bench.quick import sized
from bench.report import Report, machine, table
from bench.sets import DataSet, load_set
from bench.tuning import interleaved
from nearkin.arrays import Array
from nearkin.cores import usable_cores
from nearkin.quantize.codes.corrections import CORRECTION_BYTES
from nearkin.quantize.options import TrainingOptions
from nearkin.quantize.training import sample_size, train_model
from nearkin.search.plan import SearchOptions

_PROBED_SHARE = 0.25
_RABITQ = sized(("RR,IVF{},RaBitQ1", "RR,IVF{},RaBitQ2"), quick=())


def _recall(found: Array, data: DataSet) -> float:
    return float((found[:, :, None] == data.neighbours[:, None, :K]).any(1).mean())


def _sample(data: DataSet) -> Array:
    """As many rows as Nearkin reads."""
    size = sample_size(data.dimension, len(data.rows), TrainingOptions())
    return data.rows[: sized(size, quick=300)]


def _opq_bytes(data: DataSet) -> int:
    """FAISS needs a code size that divides the dimension."""
    most = min(sized(64, quick=8), data.dimension // 4)
    return max(m for m in range(1, most + 1) if data.dimension % m == 0)


def _ours(data: DataSet, row_bytes: int) -> tuple[float, int]:
    """Recall, and the number of lists."""
    options = TrainingOptions(code_bytes=row_bytes - CORRECTION_BYTES)
    load = partial(nearkin_engine.load_at_once, options=options)
    with nearkin_engine.build(data, load=load) as built:
        lists = built.snapshot.model.model.lists
        from_codes = SearchOptions(K, nprobe=round(_PROBED_SHARE * lists), rerank=0)
        searcher = nearkin_engine.planned(built.snapshot, from_codes)
        return _recall(searcher.labels(searcher.many(data.queries)), data), lists


def _theirs(data: DataSet, recipe: str) -> float:
    """It takes minutes and depends on nothing of ours, so it is kept beside the peers' indexes."""
    path = cached_path(data, f"{recipe}-{version('faiss-cpu')}.recall")
    if not path.exists():
        index = faiss.index_factory(data.dimension, recipe, faiss_metric(data))
        index.train(_sample(data))
        index.add(data.rows)
        inverted = faiss.extract_index_ivf(index)
        inverted.nprobe = round(_PROBED_SHARE * inverted.nlist)
        path.write_text(str(_recall(index.search(data.queries, K)[1], data)))
    return float(path.read_text())


def compare_recall(names: list[str], report: Report) -> None:
    faiss.omp_set_num_threads(usable_cores())
    rows = []
    for data in map(load_set, names):
        size = _opq_bytes(data)
        recipes = {f"OPQ{size},IVF{{}},PQ{size}np": size}
        for recipe in _RABITQ:
            index = faiss.index_factory(data.dimension, recipe.format(1))
            recipes[recipe] = faiss.extract_index_ivf(index).code_size
        for recipe, size in recipes.items():
            ours, lists = _ours(data, size)
            theirs = _theirs(data, recipe.format(lists))
            rows.append([data.name, size, f"{ours:.3f}", f"{theirs:.3f}"])
            rows[-1].append(f"`{recipe.format(lists)}`")
            print(*rows[-1], flush=True)
    report.show("codes", table(["Set", "Bytes per row", "Nearkin", "FAISS", "Its index"], rows))


def _training_seconds(data: DataSet) -> list[float]:
    """Nearkin's, then FAISS's with as many lists."""
    size, sample, lists = _opq_bytes(data), _sample(data), list[int]()

    def ours() -> None:
        options = TrainingOptions(code_bytes=size - CORRECTION_BYTES)
        lists.append(train_model(sample, data.metric, options, len(data.rows)).model.lists)

    def theirs() -> None:
        recipe = f"OPQ{size},IVF{lists[0]},PQ{size}np"
        faiss.index_factory(data.dimension, recipe, faiss_metric(data)).train(sample)

    return interleaved([partial(timeit, train, number=1) for train in (ours, theirs)], rounds=3)


def compare_training(names: list[str], report: Report) -> None:
    faiss.omp_set_num_threads(usable_cores())
    rows = []
    for data in map(load_set, names):
        ours, theirs = _training_seconds(data)
        rows.append([data.name, f"{ours:.1f} s", f"{theirs:.0f} s", f"**{theirs / ours:.1f}×**"])
    timed = table(["Set", "Nearkin", "FAISS OPQ + IVFPQ", "Ratio"], rows)
    report.show("training", f"{timed}\n\nOn {machine()}.")
