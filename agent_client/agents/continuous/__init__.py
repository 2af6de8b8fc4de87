"""What DDPG and NAF have in common: acting in a Box, the schedule of updates, and imagination."""
