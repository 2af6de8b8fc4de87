"""How a session's environments lie in its slots: one, many, or natively batched. Each form is one of these."""
