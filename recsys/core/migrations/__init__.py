"""Convert what earlier releases stored into the current formats.

No other package knows an earlier format. A migration works on plain data (dicts, arrays and Arrow
tables), never on the current classes, so that it stays valid when they change.
"""
