from collections import Counter

import pytest

from nearkin.indexes import loading, namespaces
from tests.store.machine import IDS, StoreMachine, explore


def on(*pairs):
    """`make soak` runs every pair of a database and a way to keep vectors."""
    return pytest.mark.parametrize(
        ("new_database", "keep_vectors"), pairs, indirect=["new_database"]
    )


@pytest.fixture(autouse=True)
def few_tombstones(monkeypatch):
    """So that a namespace is dropped both ways: row by row, and from a segment's bitmap."""
    monkeypatch.setattr(namespaces, "MOST_TOMBSTONES", 12)


@pytest.fixture(autouse=True)
def early_joins(monkeypatch):
    """So that short histories have log entries that are joined, and others that wait to be."""
    monkeypatch.setattr(loading, "_JOINED_ENTRIES", 3)


COMMON_STATES = {
    "several segments",
    "dead rows in a segment",
    "joined log entries",
    "codes and a tail",
    "training again",
    "write during train",
    "write during flush",
    "write during compact",
}
RARE_STATES = {
    "restart with a tail",
    "drop with files",
    "two models",
    "namespaces in a segment",
    "namespaces in the log",
    *(f"delete_namespace during {kind}" for kind in ("flush", "compact", "train", "import_file")),
    "codes in the log",
    "write during upkeep",
    "flush during train",
    "flush during compact",
    "train during flush",
    *(f"import_file during {kind}" for kind in ("flush", "compact", "train")),
    *(f"{kind} during import_file" for kind in ("write", "flush", "compact", "train")),
    *(f"cancelled {kind}" for kind in ("flush", "compact", "train", "import")),
}


@on(("sqlite", "float16"), ("sqlite", "none"), ("postgres", "float32"))
def test_random_histories(local, vectors, keep_vectors):
    reached = explore(local, vectors, keep_vectors, histories=4)
    # Which ones depends on the draw; the history below is sure to reach them all.
    assert len(COMMON_STATES & set(reached)) >= len(COMMON_STATES) / 2, reached


@on(("sqlite", "float32"), ("postgres", "none"))
def test_a_history_through_every_state(local, vectors, keep_vectors):
    reached = Counter()
    machine = StoreMachine(local, vectors, keep_vectors, reached)
    patch = {"group": 1, "note": "b"}
    churn = [("upsert", [1, 2, 2]), ("update", [2, 3, 9], patch), ("delete", [1, 4])]
    churn.append(("import_file", [4, 9, 9]))
    tenants = [("within", "b", ("upsert", range(40))), ("within", "a", ("upsert", range(9)))]
    tenants += [("within", "a", write) for write in (*churn, ("replace_group", 1, [3, 20]))]
    drop_a, drop_b = (("within", name, ("delete_namespace",)) for name in "ab")
    derived = [] if keep_vectors == "none" else ["codes", "model"]
    history = [
        (machine.fill, IDS, False),
        (machine.add_and_flush, [11], churn),
        (machine.restart, []),
        (machine.train, [*churn, ("flush",), ("delete", [5])]),
        (machine.write, [("update", [6], patch), ("update", [6, 7], patch), ("upsert", [7])]),
        (machine.add_and_flush, [11], [("update", [8], patch), ("train",), ("delete", [6])]),
        (machine.train, [("upsert", range(100, 200)), ("flush",), ("update", [10, 150], patch)]),
        (machine.restart, []),
        (machine.upkeep, churn),
        (machine.import_file, [1, 2, 3], [*churn, ("flush",), ("compact",), ("train",)]),
        (machine.change_what_is_not_rows, True, 0.8),
        *((machine.cancel, kind, churn[2]) for kind in ("flush", "compact", "train", "import")),
        (machine.write, tenants[:2] + tenants[1:3]),
        (machine.add_and_flush, [11], [drop_a, *tenants[1:]]),
        (machine.compact, [drop_b, tenants[0]]),
        (machine.train, [drop_b, ("within", "b", ("upsert", [5]))]),
        (machine.import_file, [1, 2], [*tenants, ("flush",), drop_b]),
        (machine.compact, []),
        (machine.back_up,),
        *((machine.lose_a_file_and_repair, kind) for kind in derived),
        (machine.change_what_is_not_rows, False, 0.99),
        (machine.write, [("delete_group", 0)]),
        (machine.add_and_flush, [11], []),
        (machine.compact, [("delete_group", 1), ("flush",), *churn]),
        (machine.compact, [("delete", range(IDS))]),
        (machine.upkeep, []),
        (machine.drop_and_recreate,),
        (machine.write, [*churn, tenants[0]]),
        (machine.train, [drop_b]),  # without vectors, only a first training encodes any rows
    ]
    try:
        for step, *arguments in history:
            step(*arguments)
            machine.every_process_sees_the_rows()
    finally:
        machine.teardown()
    missed = (COMMON_STATES | RARE_STATES) - set(+reached)
    assert missed == (set() if keep_vectors == "none" else {"codes in the log"})
