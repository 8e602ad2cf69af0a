"""Typed Python functions as tools: their descriptions, their arguments and their results."""

import ast
import inspect
import json
import re
import traceback
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic_core import to_json

from skillrise.errors import describe, suggest
from skillrise.types import Outcome, ToolCall

_SECTION = re.compile(r"^(?:Args|Arguments|Parameters|Returns|Raises):?$|^:param ", re.MULTILINE)


class Toolbox:
    def __init__(self, functions: Sequence[Callable[..., Any]]) -> None:
        self._functions = {function.__name__: function for function in functions}
        if len(self._functions) < len(functions):
            raise TypeError("two tools have the same name")
        self.schemas = tuple(_described(function)[0] for function in functions)

    def bind(self, call: ToolCall) -> Callable[[], Any]:
        """The call, ready to run. Raises ValueError with what the model got wrong."""
        if not (function := self._functions.get(call.name)):
            raise ValueError(f'no tool "{call.name}". {suggest(call.name, self._functions)}')
        schema, types = _described(function)
        if unknown := [name for name in call.arguments if name not in types]:
            others = suggest(unknown[0], types) if types else "It takes none."
            raise ValueError(f'{call.name} has no argument "{unknown[0]}". {others}')
        if missing := [n for n in schema["parameters"]["required"] if n not in call.arguments]:
            raise ValueError(f'{call.name} needs the argument "{missing[0]}".')
        arguments = {
            name: _cast(name, value, types[name]) for name, value in call.arguments.items()
        }
        return lambda: function(**arguments)


def is_refusal(error: Exception) -> bool:
    """Whether a tool's exception is the model's mistake, which it is told of, or else a crash.

    Mistakes are the errors that a wrong argument raises, and any error in code run by `eval`.
    """
    evaluated = traceback.extract_tb(error.__traceback__)[-1].filename == "<string>"
    return evaluated or isinstance(error, ValueError | LookupError | ArithmeticError | SyntaxError)


def result_text(result: Any) -> str:
    return result if isinstance(result, str) else to_json(result, fallback=str).decode()


def joined(outcomes: Sequence[Outcome]) -> Outcome:
    """Merges the outcomes of one turn's tool calls into one."""
    if len(outcomes) == 1:
        return outcomes[0]
    return replace(outcomes[-1], text="\n".join(outcome.text for outcome in outcomes))


def calls_text(calls: Sequence[ToolCall]) -> str:
    """Writes the calls as Python, one a line, as in price(item='tea')."""
    return "\n".join(
        f"{call.name}({', '.join(f'{name}={value!r}' for name, value in call.arguments.items())})"
        for call in calls
    )


def calls_in(text: str, schemas: Sequence[Mapping[str, Any]]) -> tuple[ToolCall, ...]:
    """Parses what `calls_text` writes. Any other text gives no calls."""
    names = {schema["name"]: schema["parameters"]["properties"] for schema in schemas}
    with suppress(SyntaxError, ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return tuple(_call(line, names) for line in ast.parse(text.strip()).body) if names else ()
    return ()


def _call(line: Any, parameters: Mapping[str, Collection[str]]) -> ToolCall:
    name, given = line.value.func.id, line.value.args
    nodes = dict(zip(list(parameters[name])[: len(given)], given, strict=True))
    nodes |= {keyword.arg: keyword.value for keyword in line.value.keywords}
    return ToolCall(name, {key: ast.literal_eval(node) for key, node in nodes.items()})


def _cast(name: str, value: Any, kind: TypeAdapter[Any]) -> Any:
    try:
        return kind.validate_python(value)
    except ValidationError as invalid:
        with suppress(ValidationError):  # some formats write every value as text
            return kind.validate_json(value)
        raise ValueError(f'argument "{name}": {invalid.errors()[0]["msg"]}.') from None


@lru_cache(maxsize=1024)
def _described(function: Callable[..., Any]) -> tuple[dict[str, Any], dict[str, TypeAdapter[Any]]]:
    """The schema that a model is shown, and each parameter's type."""
    doc, hints = (
        inspect.getdoc(function) or "",
        typing.get_type_hints(function, include_extras=True),
    )
    properties, required, types, definitions = {}, [], {}, dict[str, Any]()
    for name, parameter in inspect.signature(function).parameters.items():
        place = f'parameter "{name}" of the tool {function.__name__}'
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"{place} cannot be given by name. Make it a plain parameter")
        if name not in hints:
            raise TypeError(f"{place} has no type. Add one, as in {name}: str")
        try:
            lenient = ConfigDict(coerce_numbers_to_str=True) if hints[name] is str else None
            types[name] = TypeAdapter(hints[name], config=lenient)
            properties[name] = types[name].json_schema()
        except Exception as error:  # pydantic raises several types of error for this
            raise TypeError(f"{place} has a type that JSON lacks ({describe(error)})") from error
        definitions |= properties[name].pop("$defs", {})
        if line := re.search(rf"^\s*(?::param )?{name}(?: \(.*?\))?: +(.+)", doc, re.MULTILINE):
            properties[name]["description"] = line[1]
        if parameter.default is parameter.empty:
            required.append(name)
    parameters = {"type": "object", "properties": properties, "required": required}
    schema = {
        "name": function.__name__,
        "description": _SECTION.split(doc)[0].strip(),
        "parameters": parameters | ({"$defs": definitions} if definitions else {}),
    }
    return json.loads(json.dumps(schema)), types
