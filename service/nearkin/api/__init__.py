"""HTTP: routes, schemas, errors and access."""
