"""The HTML report, and the tables that the terminal shares with it."""
