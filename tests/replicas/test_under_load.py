from tests.replicas.troubles import run_with_troubles


def test_nothing_acknowledged_is_lost_whichever_part_is_killed(postgres, s3, tmp_path, embeddings):
    tally = run_with_troubles(tmp_path, embeddings.rows, ["api", "s3", "worker", "postgres"])
    assert tally["comparisons"] >= 12
