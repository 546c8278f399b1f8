"""YAML and JSON settings. Any value may be a secret, so no error repeats one."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import yaml

from icelift.core.errors import UsageError
from icelift.core.limits import MAX_DOCUMENT_BYTES, MAX_DOCUMENT_VALUES
from icelift.core.units import format_size

_VARIABLE = re.compile(r"\$(\$)?\{([^}]*)(\})?")
_QUOTED = re.compile(r""",? (but (found|got) )?['"].*['"]""")


class _TextLoader(yaml.SafeLoader):
    """Scalars stay as typed: YAML would read the account id 012345670123 as an octal number."""

    def resolve(self, kind: type[yaml.Node], value: str | None, implicit: Any) -> str:
        tag: str = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        return tag if kind is not yaml.ScalarNode or tag.endswith((":null", ":merge")) else self.DEFAULT_SCALAR_TAG

    def construct_document(self, node: yaml.Node) -> Any:
        _check_extent(node)
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise _RepeatedKeyError(
                    problem=f"the key {_shown(key.value)} is given twice", problem_mark=key.start_mark
                )
            seen.add(key.value)
        return super().construct_mapping(node, deep)


class _RepeatedKeyError(yaml.MarkedYAMLError):
    pass


class _TooLargeError(Exception):
    pass


def _check_extent(root: yaml.Node) -> None:
    """A few aliases can stand for billions of values, and one that holds itself has no end."""
    sizes: dict[int, int] = {}

    def size(node: yaml.Node) -> int:
        if isinstance(node, yaml.ScalarNode):
            return 1
        if id(node) not in sizes:
            is_mapping = isinstance(node, yaml.MappingNode)
            sizes[id(node)] = 1 + sum(size(item[1] if is_mapping else item) for item in node.value)
        return sizes[id(node)]

    if size(root) > MAX_DOCUMENT_VALUES:
        raise _TooLargeError


def parse_document(text: str, path: str) -> dict[str, Any]:
    if len(text) > MAX_DOCUMENT_BYTES:
        raise UsageError(f"{path} is larger than {format_size(MAX_DOCUMENT_BYTES)}. Split it, or use patterns.")
    try:
        # YAML forbids tabs, which JSON and editors allow.
        content = yaml.load(text.expandtabs(2), _TextLoader) or {}
    except RecursionError:
        raise UsageError(f"{path}: the keys are nested too deeply. Check for an alias that holds itself.") from None
    except _TooLargeError:
        message = f"{path} holds more than {MAX_DOCUMENT_VALUES:,} values, with its aliases written out. Use fewer."
        raise UsageError(message) from None
    except (yaml.YAMLError, ValueError, KeyError, TypeError, AttributeError) as error:  # the others come from !!tags
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or "it holds a character or tag that cannot be read"
        if not isinstance(error, _RepeatedKeyError):
            problem = _QUOTED.sub("", problem)
        raise UsageError(
            f"{path}{f', line {mark.line + 1}' if mark else ''}: {problem}. "
            "It must be YAML or JSON, with quotes around a value that starts with punctuation."
        ) from None  # the parser's own message quotes the line
    if not isinstance(content, dict):
        raise UsageError(f"{path} must hold keys and values, such as `warehouse: /data/warehouse`.")
    return content


def flatten(settings: Any, where: str) -> dict[str, Any]:
    """Nested keys joined with dots. A value is text or a list, and a key without one is left out."""
    if not isinstance(settings, Mapping):
        raise UsageError(f"{where} must hold keys and values.")
    flat: dict[str, Any] = {}
    for key, value in _leaves(settings, "", where):
        if key in flat:
            raise UsageError(f"{where}: the key {_shown(key)} is given twice.")
        flat[key] = value
    return flat


def _leaves(settings: Mapping[Any, Any], prefix: str, where: str) -> Iterator[tuple[str, Any]]:
    if prefix.count(".") > 8:
        raise UsageError(f"{where}: the keys are nested too deeply. Check for an alias that holds itself.")
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.", where)
        elif isinstance(value, list):
            yield f"{prefix}{key}", value
        elif value is not None:
            yield f"{prefix}{key}", str(value).lower() if isinstance(value, bool) else str(value).strip()
        elif re.search("[:= ]", str(key)):
            raise UsageError(f"{where}: {_shown(f'{prefix}{key}')} has no value. Write `key: value`, with the space.")


def expand(text: str, where: str) -> str:
    """Put environment variables in place of ${NAME}. $${NAME} stands for the text ${NAME}."""

    def value_of(match: re.Match[str]) -> str:
        escaped, name, closed = match.groups()
        if escaped:
            return match[0][1:]
        if not (closed and re.fullmatch(r"[A-Za-z_]\w*", name)):
            raise UsageError(f"{where}: write a variable as ${{NAME}}, and a plain ${{ as $${{.")
        if not os.environ.get(name):
            raise UsageError(f"{where} needs the environment variable {name}, which is empty or not set. Set it.")
        return os.environ[name].strip()  # a secret read from a file often ends in a newline

    return _VARIABLE.sub(value_of, text)


def unknown_key(where: str, key: str, known: Collection[str], otherwise: str) -> UsageError:
    close = difflib.get_close_matches(key.lower(), known, n=1, cutoff=0.7)
    return UsageError(f"{where}: unknown key {_shown(key)}. {f'Did you mean {close[0]!r}?' if close else otherwise}")


def _shown(key: object) -> str:
    """`token:abc`, with no space, is one key, so a key is shown only as far as it looks like one."""
    return repr(re.sub(r"(?s)[^\w.-].*", "...", str(key)))
