"""One module for each format of demonstration file. No reader runs code that a file names."""
