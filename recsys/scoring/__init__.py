"""The fitted `Model`: rules, reasons, and the tables of a scoring run."""
