"""The paper's tables: rows from `tables.yaml`, run as DVC experiments."""
