"""Work outside requests.

Whatever is due is a row with a due time. `queue.enqueue` gets a task to it quickly, and a `schedule.periodic` check
finds it if that task is lost. Each app declares both in its `tasks.py`.
"""
