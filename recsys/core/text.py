"""Format values for messages."""


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    """Return `count` and its noun, as in "1 day" or "1,200 days". `plural` is an irregular form."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {plural or noun + 's'}"
