"""The ways to make calls of an op: from its signature, from a list, or from a user's arrays."""
