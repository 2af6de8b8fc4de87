"""`env-service check`: tests any server against the protocol, using nothing but the protocol."""
