"""Evaluate lists against customers' later purchases."""
