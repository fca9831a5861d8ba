"""JavaScript's regular expressions and modules, in the forms that our checks take."""

import re

_TOKEN = re.compile(r"\\.|\[\^\]|\[(?:\\.|[^\]\\])*\]|.", re.DOTALL)
_IN_PYTHON = {"$": r"\Z", "[^]": r"[\s\S]"}
_ASCII_ONLY = (r"\w", r"\W", r"\d", r"\D", r"\b", r"\B")


def python_pattern(pattern: str) -> str:
    """In JavaScript `$` does not match before a final line break, and `\\w`, `\\d` and `\\b` know only ASCII."""
    tokens = _TOKEN.findall(re.sub(r"\\k<(\w+)>", r"(?P=\1)", pattern))
    is_ascii = any(sign in token for token in tokens for sign in _ASCII_ONLY)
    spaces = {r"\s": r"(?u:\s)", r"\S": r"(?u:\S)"} if is_ascii else {}
    return "(?a)" * is_ascii + "".join((_IN_PYTHON | spaces).get(token, token) for token in tokens)


def script_body(module: str, function: str) -> str:
    """Statements that define a module's exports, and return what one of them gives."""
    module = re.sub(r"(?m)^export default ", "module.exports = ", module)
    module = re.sub(r"(?m)^export (?=(async )?function|const|let)", "", module)
    called = f"(module.exports.{function} ?? {function})" if function else "module.exports"
    start = "const module = {exports: {}}, exports = module.exports;"
    return f"{start}\n{module.strip()}\n;return {called}(output, context);"
