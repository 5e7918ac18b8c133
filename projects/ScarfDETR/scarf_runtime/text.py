"""Reads the files that describe a data set, and names the file in whatever goes wrong."""

import json
import os
import re
from typing import Any

import yaml

from .errors import InputError

MIB = 1 << 20
# Far above real data: COCO's largest label file has 450 MiB, and a crowded VOC file 100 KiB.
MAX_JSON_BYTES = 2048 * MIB
MAX_LIST_BYTES = 256 * MIB
MAX_SMALL_BYTES = 16 * MIB  # a manifest, or one image's labels
_MOST_REPEATED_VALUES = 100_000

StrPath = str | os.PathLike[str]


def read_bytes(path: StrPath, limit: int) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - a Path costs more than the read
            if (size := os.fstat(file.fileno()).st_size) > limit:
                raise InputError(
                    f"{path} has {size / MIB:.0f} MiB, and the limit for such a file is "
                    f"{limit // MIB} MiB. Check that it is the right file, or split it."
                )
            return file.read()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error


def read_lines(path: StrPath, limit: int) -> list[tuple[int, str]]:
    """Each line that is not blank, stripped, with its number."""
    try:
        text = read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text ({error}). Save it as UTF-8.") from error
    lines = enumerate(map(str.strip, text.splitlines()), start=1)
    return [(number, line) for number, line in lines if line]


def read_json(path: StrPath) -> Any:
    content = read_bytes(path, MAX_JSON_BYTES)
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid JSON: {error}. Fix it or export it again."
        ) from error


class _TextLoader(yaml.BaseLoader):
    """Leaves every scalar as text, so ``010001`` is no octal number and ``no`` no boolean."""

    flatten_mapping = yaml.SafeLoader.flatten_mapping

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        self.flatten_mapping(node)  # type: ignore[misc]
        return super().construct_mapping(node, deep)


_TextLoader.add_implicit_resolver("tag:yaml.org,2002:merge", re.compile("<<$"), ["<"])


def _count_values(node: yaml.Node, counts: dict[int, int]) -> int:
    """Count the values as if each alias were written out. Raises if a mapping has a key twice."""
    if id(node) not in counts:
        children = node.value if isinstance(node, yaml.SequenceNode) else []
        if isinstance(node, yaml.MappingNode):
            keys, children = set(), [part for pair in node.value for part in pair]
            for key, _ in node.value:
                if isinstance(key, yaml.ScalarNode) and key.value in keys:
                    problem = f"the key {key.value} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                keys.add(key.value if isinstance(key, yaml.ScalarNode) else id(key))
        counts[id(node)] = 1 + sum(_count_values(child, counts) for child in children)
    return counts[id(node)]


def read_yaml(path: StrPath, loader_class: Any = _TextLoader) -> Any:
    try:
        loader, counts = loader_class(read_bytes(path, MAX_SMALL_BYTES)), dict[int, int]()
        if (node := loader.get_single_node()) is None:
            return None
        if _count_values(node, counts) - len(counts) > _MOST_REPEATED_VALUES:
            raise yaml.YAMLError(f"its aliases repeat over {_MOST_REPEATED_VALUES} values")
        return loader.construct_document(node)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid, plain YAML. Fix this: {error}") from error
