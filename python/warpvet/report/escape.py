def escape(text: str) -> str:
    """Spells out every character that could move a cursor, start a line or reorder what is shown."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)
