"""What a model's outputs mean, and whether two runs predict the same. It knows no bundle and no runtime."""
