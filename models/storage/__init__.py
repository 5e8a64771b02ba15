"""A law as two numeric tables and one JSON text. `docs/file-format.md` describes the format."""
