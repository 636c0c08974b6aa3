"""A count with its noun."""

import re


def counted(count: int, plural: str) -> str:
    """As "3 boxes" or "1 box". Of several words, the first that ends in s is the noun."""
    return f"{count} {plural}" if count != 1 else "1 " + re.sub(r"(?:(?<=ss)|(?<=x))es\b|s\b", "", plural, count=1)
