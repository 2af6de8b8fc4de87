"""Worker processes that own environments, and the pool of them that the front process draws on."""
