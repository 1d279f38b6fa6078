"""The benchmarks whose tasks are made of several files, and whose solutions are functions and not models.

Each reader writes a task out as one problem in the judge's own format, which needs no other file. So it can be
stored in a replay file or an audit, and sent to another machine.
"""
