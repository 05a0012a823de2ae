"""The transport to a server: routes, retries, connections and keys."""
