"""Background work: the leased queue, the worker, and one file per kind of job."""
