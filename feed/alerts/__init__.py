"""Tells people of incidents, through Apprise.

`planning` reads the incidents and queues alerts. `pacing` decides when, and `wording` writes them. `sender` sends the
queued alerts with `client`.
"""
