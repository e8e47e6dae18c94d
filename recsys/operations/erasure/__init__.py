"""Erase one customer from a workspace. Models are kept: they hold no customer id or attribute."""
