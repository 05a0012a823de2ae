import numpy as np

from tests.files.helpers import npy
from tests.jobs.watching import answers, indexed_recall
from tests.support.fleet import cached_files, seen_from
from tests.support.server import ok


def test_replicas_do_the_whole_job_with_no_folder_in_common(fleet, s3, embeddings):
    rows, queries = embeddings.rows[:6000], embeddings.queries[:300]
    first, second, _ = fleet.api(), fleet.api(), fleet.worker()
    index = first.create(384, auto_train=False)
    other = seen_from(second, index)

    job = ok(index.post("imports?format=npy", content=npy(rows[:5000])), 202)
    assert second.finish(job)["result"]["rows"] == 5000
    other.add(rows[5000:], range(5000, 6000), [{"late": True}] * 1000)
    other.add_samples(rows[:3000])
    index.train(bits=4)
    for number in range(20):  # each write is there at the very next read
        writer, reader = (index, other) if number % 2 else (other, index)
        writer.add(queries[number : number + 1], ["new"], [{"turn": number}])
        assert reader.search(queries[number], k=1)[0]["metadata"] == {"turn": number}
        writer.call("vectors/delete", ids=["new"])
        assert reader.search(queries[number], k=1)[0]["id"] != "new"
    index.settle()

    fresh = seen_from(fleet.api(), index)
    assert cached_files(fresh.server.data_dir) == {}
    assert indexed_recall(fresh, rows, queries, target_recall=0.97) >= 0.95
    late = {"filter": {"late": True}, "exact": True}
    assert answers(fresh, queries, **late) == answers(index, queries, **late)
    [item] = fresh.call("vectors/fetch", ids=[17])["items"]
    assert np.array_equal(np.float32(item["vector"]), rows[17])
    assert cached_files(fresh.server.data_dir).items() <= s3.files(fleet.storage_url).items()
    assert [path.name for path in fresh.server.data_dir.iterdir()] == ["cache"]
    assert fresh.server.run("check").stdout.endswith("The store is sound.\n")
