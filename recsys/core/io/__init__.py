"""Files, object storage, databases and temporary storage."""
