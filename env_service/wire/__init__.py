"""What both ends share: gRPC, the generated stubs, codecs, access control, errors and command-line conventions."""
