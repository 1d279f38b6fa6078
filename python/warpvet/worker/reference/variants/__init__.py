"""The ways in which the reference is run, beside the plain one."""
