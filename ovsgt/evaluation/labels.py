"""How tasks and words are written in reports."""

TASKS = {"predcls": "PredCls", "sgcls": "SGCls", "sgdet": "SGDet"}


def as_cell(word: str) -> str:
    """Keep a spreadsheet from running a word as a formula."""
    return f"'{word}" if word.startswith(("=", "+", "-", "@")) else word
