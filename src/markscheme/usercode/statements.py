"""Finds the top-level statements of a module that decide what one of its names does."""

import ast
from collections.abc import Iterator, Mapping

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
# A call whose value is dropped is made for its effect. These change their object even where the value is used.
_MUTATORS = frozenset(
    ["append", "extend", "insert", "remove", "pop", "popitem", "clear", "add", "discard", "update", "setdefault"]
)


def statements_behind(name: str, statements: list[ast.stmt]) -> list[ast.stmt]:
    """Those that make or change `name`, those that make or change what they use, and so on."""
    defined = {item.name: item for item in statements if isinstance(item, Definition)}
    changed = [_names_changed(item, defined, set()) for item in statements]
    # After `words = LISTS["en"]`, a change to `words` is a change to `LISTS`.
    for alias in (item for item in reversed(statements) if isinstance(item, ast.Assign)):
        if not isinstance(alias.value, ast.Call):
            targets = set().union(*map(_owners, alias.targets))
            for names in (names for names in changed if names & targets):
                names |= _owners(alias.value)
    touched = [names | set(_names_made(item)) for names, item in zip(changed, statements, strict=True)]
    wanted, chosen = {name, "*"}, set[int]()
    while new := [index for index, names in enumerate(touched) if index not in chosen and names & wanted]:
        chosen.update(new)
        wanted.update(node.id for index in new for node in ast.walk(statements[index]) if isinstance(node, ast.Name))
    return [statements[index] for index in sorted(chosen)]


def _names_made(node: ast.AST) -> Iterator[str]:
    if isinstance(node, Definition):
        yield node.name
    elif isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
    elif isinstance(node, ast.Name | ast.Subscript | ast.Attribute) and not isinstance(node.ctx, ast.Load):
        yield from (part.id for part in ast.walk(node) if isinstance(part, ast.Name))
    else:
        for child in ast.iter_child_nodes(node):
            yield from _names_made(child)


def _names_changed(statement: ast.AST, defined: Mapping[str, Definition], followed: set[str]) -> set[str]:
    """The names whose objects it may change as it runs, also through the module's own functions."""
    names: set[str] = set()
    for node in _executed(statement):
        called = list(node.decorator_list) if isinstance(node, Definition) else []
        names.update(*(_owners(item) for item in called if isinstance(item, ast.Attribute)))
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            if isinstance(node.value.func, ast.Attribute):
                names |= _owners(node.value.func)
            names.update(*map(_owners, _arguments(node.value)))
        elif isinstance(node, ast.Call):
            called.append(node.func)
            if isinstance(node.func, ast.Attribute) and node.func.attr in _MUTATORS:
                names |= _owners(node.func)
        elif isinstance(node, ast.AugAssign):
            names |= _owners(node.target)
        elif isinstance(node, ast.Global):
            names.update(node.names)
        elif isinstance(node, ast.Subscript | ast.Attribute) and not isinstance(node.ctx, ast.Load):
            names |= _owners(node)
        for name in set().union(*map(_owners, called)) & defined.keys() - followed:
            inside = (item for item in ast.walk(defined[name]) if isinstance(item, Definition))
            parts = [part for item in inside for part in item.body]
            changed = set().union(*(_names_changed(part, defined, followed | {name}) for part in parts))
            parameters = {item.arg for item in ast.walk(defined[name]) if isinstance(item, ast.arg)}
            names |= changed - parameters - _locals(defined[name])
            if isinstance(node, ast.Call) and changed & parameters - {"self"}:
                names.update(*map(_owners, _arguments(node)))
    if isinstance(statement, ast.For) and names & _owners(statement.target):
        names |= _owners(statement.iter)
    return names


def _locals(definition: Definition) -> set[str]:
    nodes = list(ast.walk(definition))
    stored = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return stored.difference(*(node.names for node in nodes if isinstance(node, ast.Global)))


def _executed(node: ast.AST) -> Iterator[ast.AST]:
    """Without the bodies of functions, and without the block that runs only in a script."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'":
        return
    yield node
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        children: list[ast.AST] = list(node.decorator_list)
    else:
        children = [] if isinstance(node, ast.Lambda) else list(ast.iter_child_nodes(node))
    for child in children:
        yield from _executed(child)


def _arguments(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def _owners(node: ast.expr) -> set[str]:
    """The names that an expression's object is part of: `a` for `a.b[0].get(c)`."""
    if isinstance(node, ast.Attribute | ast.Subscript | ast.Starred):
        return _owners(node.value)
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return _owners(node.func)
    if isinstance(node, ast.Tuple | ast.List):
        return set().union(*map(_owners, node.elts))
    return {node.id} if isinstance(node, ast.Name) else set()
