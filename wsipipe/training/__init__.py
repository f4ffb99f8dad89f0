"""Recipes, data, augmentation, losses, and one loop for masks, points and edges."""
