"""What HMAT and LeCTR share: multi-agent TD3 for many teams at once, experts, and sessions."""
