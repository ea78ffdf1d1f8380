"""Synthetic degradations, data sets, losses, metrics and the training loop."""
