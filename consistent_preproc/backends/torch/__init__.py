"""Plans run on torch tensors."""
