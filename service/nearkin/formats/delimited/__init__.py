"""CSV and TSV: how a file is written, and what its cells mean."""
