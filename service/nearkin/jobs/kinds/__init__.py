"""What each kind of job does. `jobs.attempt` has the table of them."""
