"""Checks return data, which `views` renders."""
