"""Ways to split a task. `Limits` names one by its module, which has either function or both.

`split_columns(tasks, limits)` gives, for each task and variable, the lowest variable of its
independent subset. `split_rows(tasks, limits)` gives, for each entry of `tasks.rows`, its cluster
within its task, numbered from 0 without gaps.
"""
