"""How refs, channel ends, replays and weights reach a process by a fork or in a pickle."""
