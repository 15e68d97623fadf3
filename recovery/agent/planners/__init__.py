"""What chooses a task's steps.

A planner is a generator. It yields each step that the loop is to run, or several as an `InTurn`, and None wherever the
loop may give the worker to another task. It keeps nothing in memory from one pass to the next, and it ends its task
itself.
"""
