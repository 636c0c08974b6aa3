"""The user's own way from a frame to its prediction, against ours."""
