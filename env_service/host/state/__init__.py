"""An environment's state as data: capturing it, comparing it, and putting it into another instance."""
