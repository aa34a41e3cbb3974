"""Stages from a user's own Python file."""

import ast
import sys
import types
from pathlib import Path

from emocache.errors import InputError
from emocache.stages.contracts import Stage


def load_file(path: Path) -> types.ModuleType:
    """Run a user's file as a module. No bytecode is cached, so an edit always takes effect."""
    module = types.ModuleType(f"emocache_own_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    try:
        exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    except Exception as error:
        raise InputError(f"{path} could not be loaded: {type(error).__name__}: {error}") from error
    return module


def load_stages(path: Path) -> dict[type[Stage], str]:
    """The stages that the file defines, each with the code that it depends on.

    That code is the whole file but for comments, layout and the stages that nothing else in it names, so
    editing a stage recomputes it and leaves its neighbours alone.
    """
    module = load_file(path)
    stages = [
        value
        for value in vars(module).values()
        if isinstance(value, type)
        and issubclass(value, Stage)
        and value.__module__ == module.__name__
        and "name" in vars(value)
    ]
    if not stages:
        raise InputError(f"{path} defines no stage: a subclass of RowStage or CorpusStage with a `name`.")
    tree = ast.parse(path.read_bytes())
    named = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}

    def code(stage: type[Stage]) -> str:
        others = {other.__name__ for other in stages if other is not stage} - named
        return "\n".join(ast.unparse(node) for node in tree.body if getattr(node, "name", None) not in others)

    return {stage: code(stage) for stage in stages}
