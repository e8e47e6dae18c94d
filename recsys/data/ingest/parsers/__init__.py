"""Parse text values into numbers, timestamps, Booleans and event types."""
