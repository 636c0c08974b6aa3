"""The terminal, JSON and HTML views of what the checks return. They compute nothing."""
