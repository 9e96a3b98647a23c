"""File access: listing, decoding, caches, downloads and CSV files."""
