"""Background work: the scheduler, the worker and its runners, and each kind of job."""
