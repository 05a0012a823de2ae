"""Three API processes and two workers under a ledger's load, while each part in turn is killed."""

import random

from tests.faults.killing import BUSY, EXCUSED, check_after
from tests.faults.ledger import Load
from tests.jobs.watching import answers
from tests.support.fleet import Fleet, seen_from
from tests.support.postgres import Cluster
from tests.support.s3 import ObjectStore


def run_with_troubles(folder, vectors, troubles):
    """Each trouble is "api", "worker", "postgres" or "s3". Returns the load's tally."""
    choose = random.Random(0)
    with (
        Cluster() as postgres,
        ObjectStore() as s3,
        Fleet(folder, postgres.new_database(), s3.new_url(), **BUSY) as fleet,
    ):
        workers, apis = [fleet.worker() for _ in range(2)], [fleet.api() for _ in range(3)]
        with Load(apis, vectors, EXCUSED, pause=0.1).running() as load:
            for trouble in troubles:
                load.wait_for("writes acknowledged", choose.randint(5, 15))
                if trouble in ("postgres", "s3"):
                    load.wait_for("train jobs succeeded")
                part = choose.choice(
                    {"api": apis, "worker": workers, "postgres": [postgres], "s3": [s3]}[trouble]
                )
                part.kill()
                load.troubles += 1
                load.keep_up_for(choose.uniform(0.2, 1))
                part.start()
                load.count(f"kills of {trouble}")
            load.wait_for("train jobs succeeded")

        load.index.settle(300)
        fresh = seen_from(fleet.api(), load.index)
        queries = load.vectors[-50:]
        assert answers(fresh, queries) == answers(load.index, queries)
        load.urls = [fresh.server.url]
        for writer in load.writers:
            writer.compare_again()
        check_after(fresh.server)
    assert fleet.logged_tracebacks() == []
    return load.tally
