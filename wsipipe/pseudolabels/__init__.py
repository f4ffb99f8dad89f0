"""Training labels made from clicked points."""
