"""Holds the plain evaluator and the service's filters against a real MongoDB.

    python -m tests.filters.mongodb_check --mongod /path/to/mongod

Needs pymongo. Starts a private mongod on loopback, and exits with 1 on any disagreement.
"""

import argparse
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from random import Random

from pymongo import MongoClient

from tests.filters.cases import LIKE_MONGODB, draw_case
from tests.filters.plain import matches
from tests.filters.segments import in_memory, matching_rows
from tests.support.server import free_port


@contextmanager
def private_mongodb(program):
    with tempfile.TemporaryDirectory() as folder:
        port = free_port()
        command = [program, "--bind_ip", "127.0.0.1", "--port", str(port), "--nounixsocket"]
        command += ["--dbpath", folder, "--logpath", Path(folder) / "log"]
        command += ["--setParameter", "diagnosticDataCollectionEnabled=false"]
        with subprocess.Popen(command) as process:
            try:
                with MongoClient("127.0.0.1", port) as client:
                    yield client
            finally:
                process.terminate()


def in_mongodb_terms(query):
    """MongoDB spells the negation of a whole filter as $nor."""
    translated = {}
    for key, operand in query.items():
        if key == "$not":
            translated["$nor"] = [in_mongodb_terms(operand)]
        elif key in ("$and", "$or"):
            translated[key] = list(map(in_mongodb_terms, operand))
        else:
            translated[key] = operand
    return translated


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mongod", default="mongod")
    parser.add_argument("--documents", type=int, default=500)
    parser.add_argument("--filters", type=int, default=3000)
    parser.add_argument("--seed", type=int, default=0)
    asked = parser.parse_args()

    documents, filters = draw_case(Random(asked.seed), asked.documents, asked.filters, LIKE_MONGODB)
    segment, matched, wrong = in_memory(documents), 0, {"plain": 0, "service": 0}
    with private_mongodb(asked.mongod) as client:
        collection = client.check.rows
        collection.insert_many([{"_id": row} | fields for row, fields in enumerate(documents)])
        for query in filters:
            truth = {found["_id"] for found in collection.find(in_mongodb_terms(query), ["_id"])}
            matched += len(truth)
            answers = {
                "plain": {row for row, fields in enumerate(documents) if matches(fields, query)},
                "service": set(matching_rows(segment, query)),
            }
            for who, rows in answers.items():
                wrong[who] += len(rows ^ truth)
                for row in sorted(rows ^ truth)[:1]:
                    print(f"{who}: MongoDB says {row in truth} to {query} on {documents[row]}")
        version = client.server_info()["version"]
    pairs = len(documents) * len(filters)
    print(f"MongoDB {version}: {pairs} pairs, of which {matched} match; disagreements: {wrong}")
    return int(any(wrong.values()))


if __name__ == "__main__":
    sys.exit(main())
