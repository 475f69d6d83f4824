"""The command's flags, and the Python package's public names with their signatures."""

import ast
import re

from running import run

PUBLIC_MODULES = ["clquant", "clquant.torch", "clquant.onnx"]


def flags(command):
    """Maps "COMMAND --FLAG" to its short form, "VALUE" if it takes one, and the values that it offers."""
    found = {}
    for line in run(command, "--completion", "fish").stdout.splitlines():
        match = re.match(r"complete -c clquant -n '\w+ (\S+)' -l (\S+)(?: -s (.))?( -[rx])?(?: -a '(.*?)')? -d '", line)
        if match:
            command_name, name, letter, value, choices = match.groups("")
            found[f"{command_name} --{name}"] = (
                [f"-{letter}"] * bool(letter) + ["VALUE"] * bool(value) + choices.split()
            )
    return found


def module_body(root, module):
    path = root.joinpath(*module.split("."))
    return ast.parse((path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text()).body


def definition(root, module, name):
    """The last definition of a name, and its module. The source is parsed, so that neither torch nor ONNX is needed."""
    for node in reversed(module_body(root, module)):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == name:
            return node, module
        if isinstance(node, ast.ImportFrom) and node.module.startswith("clquant."):
            for alias in node.names:
                if (alias.asname or alias.name) == name:
                    return definition(root, node.module, alias.name)
    return None, module


def signature(function):
    """The parameters in order, each with its default. A keyword-only one starts with "*,"."""
    arguments = function.args
    positional = arguments.posonlyargs + arguments.args
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults + arguments.kw_defaults
    names = [argument.arg for argument in positional] + [f"*,{argument.arg}" for argument in arguments.kwonlyargs]
    spelled = [name + (f"={ast.unparse(value)}" if value else "") for name, value in zip(names, defaults, strict=True)]
    return spelled + ["*"] * bool(arguments.vararg) + ["**"] * bool(arguments.kwarg)


def is_public(name):
    return not name.startswith("_") or name.endswith("__")


def members(root, module, node):
    found = {}
    for base in map(ast.unparse, node.bases):
        parent, its_module = definition(root, module, base)
        found |= members(root, its_module, parent) if parent else {}
        found |= {} if base.startswith("_") else {f"(is a {base})": []}
    for member in node.body:
        if isinstance(member, ast.FunctionDef):
            found[member.name] = signature(member)
        elif isinstance(member, ast.AnnAssign):
            found[member.target.id] = []
    for target in ast.walk(node):
        if (
            isinstance(target, ast.Attribute)
            and isinstance(target.ctx, ast.Store)
            and ast.unparse(target.value) == "self"
        ):
            found[target.attr] = []
    return found


def python_names(root):
    """Maps each public function, class and member to its parameters."""
    found = {}
    for module in PUBLIC_MODULES:
        assignments = (node for node in module_body(root, module) if isinstance(node, ast.Assign))
        (exported,) = (node.value for node in assignments if ast.unparse(node.targets[0]) == "__all__")
        for name in ast.literal_eval(exported):
            node, its_module = definition(root, module, name)
            if node:
                found[f"{module}.{name}"] = signature(node) if isinstance(node, ast.FunctionDef) else []
            if isinstance(node, ast.ClassDef):
                inside = members(root, its_module, node)
                found |= {f"{module}.{name}.{member}": inside[member] for member in inside if is_public(member)}
    return found


def takes_the_same_calls(released, current):
    """Whether every old parameter keeps its place and any default that it had, and every new one may be left out."""
    current = [parameter.split("=")[0] if parameter.split("=")[0] in released else parameter for parameter in current]
    positional = [parameter for parameter in released if not parameter.startswith("*")]
    added = set(current) - set(released)
    return (
        current[: len(positional)] == positional
        and set(released) <= set(current)
        and all("=" in parameter or parameter in ("*", "**") for parameter in added)
    )
