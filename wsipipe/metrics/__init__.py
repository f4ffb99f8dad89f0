"""Instance, detection and edge scores."""
