"""`env-service check --env ID`: will this environment work remotely, and survive the loss of its server?"""
