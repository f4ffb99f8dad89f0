"""Networks, weight files, devices and inference on an array."""
