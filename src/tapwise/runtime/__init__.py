"""What stands between a public filter and its kernels: streams, supervision and model files."""
