"""Tables, label stores, exports and the report."""
