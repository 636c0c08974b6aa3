"""The C core, through its Python extension."""
