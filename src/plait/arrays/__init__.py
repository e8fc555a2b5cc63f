"""The array types, arrays from host data, and sharing memory with other libraries."""
