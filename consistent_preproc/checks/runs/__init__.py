"""Training runs as their traces record them. Unlike `training`, this needs no torch."""
