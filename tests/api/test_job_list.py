"""What the list of jobs says of each job's origin."""

import numpy as np

from tests.api.helpers import npy
from tests.jobs.watching import jobs_of, read_job
from tests.support.server import ok


def test_a_job_names_its_file_and_stays_with_its_own_index(server):
    index, named = server.create(2), {"format": "npy", "filename": "März #1.npy"}
    job = server.finish(ok(index.post("imports", content=npy(np.eye(2)), params=named), 202))
    assert (job["filename"], job["index_deleted"]) == ("März #1.npy", False)
    assert jobs_of(index, automatic=False) == [job]
    assert job not in jobs_of(index, automatic=True)

    index.drop()
    assert jobs_of(server.create(2, index.name)) == []
    orphan = read_job(server, job)
    assert (orphan["filename"], orphan["index_deleted"]) == (None, True)
    assert orphan in ok(server.http.get("/v1/jobs"))["jobs"]
