"""Decides whether a problem's tests see what the solution does to its arguments.

Most tests use an argument to work out the right result. If those saw changes, emptying `xs` would pass
`got = f(xs); assert got == sorted(xs)`. So only tests that check an argument for its own sake do.
"""

import ast
from collections.abc import Iterable, Iterator

Binding = tuple[set[str], set[str]]
"""Names, and those that their value is made from. Scopes are not told apart."""


def are_checked(tests: ast.Module, entry_points: Iterable[str]) -> bool:
    """Whether an argument is passed for the call's effect alone, or later asserted on without any result."""
    nodes = list(ast.walk(tests))
    helpers = {node.name: node for node in nodes if isinstance(node, ast.FunctionDef)}
    bindings = [binding for node in nodes for binding in _bindings(node, helpers)]
    variables = {name for names, _ in bindings for name in names}
    variables -= {node.func.id for node in nodes if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)}
    results = _made_from(set(entry_points), bindings)
    first_passed: dict[str, tuple[int, int]] = {}
    expected_to_raise = {inner for node in nodes if isinstance(node, ast.Try | ast.With) for inner in node.body}
    for_effect = {node.value for node in nodes if isinstance(node, ast.Expr) and node not in expected_to_raise}
    for call in nodes:
        if isinstance(call, ast.Call) and _names(call.func) & results:
            passed = _names(*call.args, *call.keywords) & variables
            if passed and call in for_effect and isinstance(call.func, ast.Name) and call.func.id not in helpers:
                return True
            for name in passed:
                first_passed[name] = min(first_passed.get(name, _place(call)), _place(call))

    checks = [(_place(check[0]), _names(*check)) for node in nodes if first_passed for check in _checks(node)]
    without_results = [binding for binding in bindings if not binding[1] & results]
    for name, passed_at in first_passed.items():
        parts = _made_from({name}, without_results)
        if any(place > passed_at and read & parts and read & results <= {name} for place, read in checks):
            return True
    return False


def _made_from(sources: set[str], bindings: list[Binding]) -> set[str]:
    while more := {name for names, read in bindings if read & sources for name in names} - sources:
        sources = sources | more
    return sources


def _bindings(node: ast.AST, helpers: dict[str, ast.FunctionDef]) -> Iterator[Binding]:
    match node:
        case ast.Assign(targets, value):
            yield _names(*targets), _names(value)
        case ast.For(iter=ast.Call(ast.Name("range"))) | ast.comprehension(iter=ast.Call(ast.Name("range"))):
            pass
        case ast.For(target, value) | ast.comprehension(target, value) | ast.NamedExpr(target, value):
            yield _names(target), _names(value)
        case ast.AnnAssign(target, value=ast.expr() as value) | ast.AugAssign(target, value=value):
            yield _names(target), _names(value)
        case ast.FunctionDef(name):
            yield {name}, _names(*(inner for inner in ast.walk(node) if isinstance(inner, ast.Return | ast.Yield)))
        case ast.Call(ast.Attribute(collection, "append" | "add" | "extend"), values):
            yield _names(collection), _names(*values)
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name), values) if name in helpers:
            parameters = [parameter.arg for parameter in helpers[name].args.args if parameter.arg != "self"]
            yield from (({parameter}, _names(value)) for parameter, value in zip(parameters, values, strict=False))


def _checks(node: ast.AST) -> Iterator[list[ast.expr]]:
    """The expressions of each thing that a statement asserts."""
    match node:
        case ast.Assert(ast.BoolOp(ast.And(), parts)):
            yield from ([part] for part in parts)
        case ast.Assert(ast.Compare(ast.Tuple(parts), _, others)):
            yield from ([part, *others] for part in parts)
        case ast.Assert(test) | ast.If(test, [ast.Raise()]):
            yield [test]
        case ast.Expr(ast.Call(ast.Attribute(attr=method), values)) if method.startswith("assert") and values:
            yield values[:2]


def _names(*nodes: ast.AST) -> set[str]:
    """Those that they read, but for the bounds of slices: `xs[:k]` is about `xs`, though `k` is a result."""
    names = set()
    for node in nodes:
        match node:
            case ast.Attribute(ast.Name("self"), name) | ast.Name(name):
                names.add(name)
            case ast.Slice():
                pass
            case _:
                names |= _names(*ast.iter_child_nodes(node))
    return names


def _place(node: ast.expr) -> tuple[int, int]:
    return node.lineno, node.col_offset
