"""Has a small model say what the agent is doing.

`schedule` decides when to ask, `prompt` what to tell the model, and `checks` whether its answer may be shown.
`client` makes the request, and `asking` does all this for the turns that are due.

The model is never told how a step ended. The draft states failures from the facts, so whatever the model says about a
failure or a success is invented, and its line is dropped.
"""
