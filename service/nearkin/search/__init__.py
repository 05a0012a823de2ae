"""One query over one snapshot: filters, the plan, and the effort that a recall needs."""
