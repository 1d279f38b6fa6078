"""Recall by mutation: right kernels, their mutants, a search for witnesses, and the judging of those that have one."""
