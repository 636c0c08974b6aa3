"""From a frame to a prediction, for the user's program and for the checks alike."""
