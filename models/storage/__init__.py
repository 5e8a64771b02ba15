"""Reading saved fits. `docs/file-format.md` describes the format."""
