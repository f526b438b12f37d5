"""Pushes to open sockets. A push only says where to look: what is sent is always read from the database.

commit ─► relay ─► channel layer ─► each web process's hub ─► each socket's inbox ─► its consumer
"""
