"""One Annotations type over every supported file format."""
