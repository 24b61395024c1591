"""Control flow: ops whose attributes hold graphs."""
