"""Local label point correction of drawn outlines."""
