"""The checks, a folder for each command. docs/architecture.md shows how they fit together."""
