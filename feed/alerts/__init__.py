"""Tells people of incidents, through Apprise.

`planning` reads the incidents and queues alerts, when `pacing` says so and in the words of `wording`. `sender` works
through that queue with `client`.
"""
