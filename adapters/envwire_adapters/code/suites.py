"""Reads a problem's tests: which statements are tests, and which names the solution must define.

Only the operator's code is parsed here, and none is run. No message quotes it.
"""

import ast
import builtins
import sys
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from envwire_adapters.code import arguments

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_MAIN_GUARD = "__name__ == '__main__'"
_MODULE_HOOKS = (
    *("setup_module", "setup_function", "setUpModule"),
    *("teardown_module", "teardown_function", "tearDownModule"),
)


class BadProblem(Exception):
    """Says what is wrong with a problem. The reader adds where it is."""


@dataclass(frozen=True)
class Suite:
    source: str
    """The tests, each inside `with __test__(number):`."""
    prelude: str
    """What they use of the prompt's code and the standard library. The solution cannot replace it."""
    names: tuple[str, ...]
    """What they use of the solution."""
    size: int
    checks_arguments: bool


def parse(code: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A warning would print the line.
        compile(code, "", "exec", dont_inherit=True)  # Finds more faults than the parser.
        return ast.parse(code)


def read_suite(tests: str, stub: str, reference: str, names: Sequence[str]) -> Suite:
    try:
        module = parse(tests)
    except (SyntaxError, ValueError) as error:
        raise BadProblem(f"the tests are not valid Python, at their line {getattr(error, 'lineno', 1)}") from None
    module.body = list(_without_main_guard(module.body))
    given = parse(stub)
    _require_standard_imports(module, given)

    needed, from_stub = _used(module) - _bound(module), _top_level(given)
    names = tuple(names or _defined(given)[-1:] or _guess_names(needed, reference))
    needed -= set(names)
    modules = sorted((needed - from_stub) & sys.stdlib_module_names)
    unknown = needed - from_stub - set(modules) - set(vars(builtins))
    if unknown and "*" not in from_stub | _top_level(module):
        raise BadProblem(f"the tests use {min(unknown)!r}; import or define it there, or list it in entry_point")
    uses_stub = from_stub & ((_used(module) - set(names)) | {"*"})
    prelude = (stub if uses_stub else "") + "".join(f"import {each}\n" for each in modules)

    size = _number_tests(module, names[0])
    if not size:
        raise BadProblem("there are no tests; write `assert` statements, `def check(candidate)` or `def test_...()`")
    source = ast.unparse(ast.fix_missing_locations(module))
    return Suite(source, prelude, names, size, arguments.are_checked(module, names))


def _guess_names(needed: set[str], reference: str) -> list[str]:
    try:
        names = [name for name in _defined(parse(reference)) if name in needed]
    except (SyntaxError, ValueError):
        names = []
    unexplained = sorted(needed - sys.stdlib_module_names - set(vars(builtins)))
    if not names and len(unexplained) != 1:
        raise BadProblem("cannot tell which function the tests are for; give its name in a column entry_point")
    return list(dict.fromkeys(names)) or unexplained


def _number_tests(module: ast.Module, entry_point: str) -> int:
    """Adds the calls that a test runner would make, and marks each statement that can fail an assertion."""
    used = _used(module)
    functions = [node for node in module.body if isinstance(node, ast.FunctionDef)]
    check = next((node for node in functions if node.name == "check" and len(node.args.args) == 1), None)
    if check and check.args.args[0].arg not in _called(check) and "check" in used:
        check = None  # A helper that is handed a result, not the function to test.
    asserting = {node.name for node in functions if node is not check and _asserts(node)}
    for _ in functions:
        asserting |= {node.name for node in functions if node is not check and _used(node) & asserting}

    calls = [ast.parse(call).body[0] for node in module.body for call in _runner_calls(node, used)]
    module.body += calls
    if check and "check" not in used:
        module.body += ast.parse(f"check({entry_point})").body
    size = 0
    for body in (module.body, check.body if check else []):
        for position, node in enumerate(body):
            if not isinstance(node, _DEFINITIONS) and (_asserts(node) or _used(node) & asserting or node in calls):
                marker = ast.Call(ast.Name("__test__"), [ast.Constant(size)], [])
                body[position] = ast.With([ast.withitem(marker)], [node])
                size += 1
    return size


def _runner_calls(node: ast.stmt, used: set[str]) -> Iterator[str]:
    if not isinstance(node, _DEFINITIONS) or node.name in used:
        return
    if isinstance(node, ast.ClassDef):
        is_case = any(ast.unparse(base).endswith("TestCase") for base in node.bases)
        for method in (name for name in _defined(node) if name.startswith("test")):
            case = f"__import__('unittest').TestSuite([{node.name}({method!r})]).debug()"
            yield case if is_case else f"__run__({node.name}, {method!r})"
    elif node.name in _MODULE_HOOKS:
        raise BadProblem(f"{node.name} is never called; call it from the tests, or use a class with setup_method")
    elif node.name.startswith("test"):
        if node.args.args or isinstance(node, ast.AsyncFunctionDef):
            raise BadProblem(f"{node.name} is never called; make it a plain function without parameters")
        yield f"{node.name}()"


def _without_main_guard(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for node in body:
        if isinstance(node, ast.If) and ast.unparse(node.test) == _MAIN_GUARD:
            yield from _without_main_guard(node.body)
        elif not (isinstance(node, ast.Expr) and ast.unparse(node).startswith("unittest.main(")):
            yield node


def _require_standard_imports(*modules: ast.Module) -> None:
    for node in (node for module in modules for node in ast.walk(module)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for name in [alias.name for alias in node.names] if isinstance(node, ast.Import) else [node.module or "."]:
                if name.partition(".")[0] not in sys.stdlib_module_names:
                    raise BadProblem(
                        f"it imports {name!r}, but the sandbox has only the standard library; "
                        "the solution's names need no import"
                    )


def _asserts(node: ast.AST) -> bool:
    """`assert True` is no test: any solution would earn its share."""
    return any(
        isinstance(inner, ast.Raise)
        or (isinstance(inner, ast.Assert) and not (isinstance(inner.test, ast.Constant) and inner.test.value))
        for inner in ast.walk(node)
    )


def _used(node: ast.AST) -> set[str]:
    return {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name) and isinstance(inner.ctx, ast.Load)}


def _called(node: ast.AST) -> set[str]:
    return {ast.unparse(inner.func) for inner in ast.walk(node) if isinstance(inner, ast.Call)}


def _defined(scope: ast.Module | ast.ClassDef) -> list[str]:
    return [node.name for node in scope.body if isinstance(node, _DEFINITIONS)]


def _top_level(module: ast.Module) -> set[str]:
    return {*_defined(module)}.union(*(_bound(node) for node in module.body if not isinstance(node, _DEFINITIONS)))


def _bound(node: ast.AST) -> set[str]:
    """The names that it gives a value, in any scope."""
    names = set()
    for inner in ast.walk(node):
        match inner:
            case ast.alias():
                names.add(inner.asname or inner.name.partition(".")[0])
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
                names.add(name)
            case _ if isinstance(named := getattr(inner, "name", None), str):  # Definitions, `except` and `case`.
                names.add(named)
    return names
