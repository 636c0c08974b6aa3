"""What any program needs: files, JSON, limits, optional libraries and the environment."""
