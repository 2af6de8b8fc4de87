"""What both ends share: the generated stubs, the codecs, access control, errors and command-line conventions."""
