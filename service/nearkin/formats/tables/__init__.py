"""What CSV, JSON and Parquet share: the roles of a table's columns, and its cells' values."""
