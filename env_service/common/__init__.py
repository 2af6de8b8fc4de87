"""What the programs of both packages share beside the protocol: files, flags, logs, registries and a local server."""
