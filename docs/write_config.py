"""Write config.md from the schema's docstrings and the defaults in conf/."""

import ast
import inspect
import itertools
import json
from collections import defaultdict
from pathlib import Path

from omegaconf import OmegaConf

from stepwell.config.job import Composer
from stepwell.schema import OPTIONS, Settings

PAGE = Path(__file__).with_name("config.md")
INTRODUCTION = """# Config reference

<!-- Written by write_config.py. -->

Choose an option with `GROUP=OPTION`, and set a key with `KEY=VALUE`. `stepwell train --cfg job`
prints the result. A `conf/` folder in the working directory adds options and experiments, and
`experiment=` also takes a file's path. `data=images` and `data=table` set `train.epochs=auto` and a
batch size of 32 and 64.
"""


def docstrings(section):
    found = {}
    for base in reversed(section.__mro__):
        if base.__module__.startswith("stepwell."):
            for field, after in itertools.pairwise(ast.parse(inspect.getsource(base)).body[0].body):
                if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                    found[field.target.id] = after.value.value
    return found


def meanings(section, prefix):
    found = {f"{prefix}{name}": text for name, text in docstrings(section).items()}
    for name, field in section.model_fields.items():
        inner = getattr(field.annotation, "__args__", [field.annotation])[0]
        if hasattr(inner, "model_fields") and not field.discriminator:
            found |= meanings(inner, f"{prefix}{name}.")
    return found


def default(config, key):
    value = OmegaConf.to_container(config)
    for part in key.split("."):
        value = value[part]
    return "needed" if value == "???" else "`" + json.dumps(value).replace('"', "") + "`"


def page():
    composer, lines = Composer(), [INTRODUCTION, "## General\n"]
    lines += ["| key | default | meaning |", "|---|---|---|"]
    usual = composer.compose([])
    lines += [f"| `{k}` | {default(usual, k)} | {t} |" for k, t in meanings(Settings, "").items()]
    for group, options in OPTIONS.items():
        rows = defaultdict(lambda: defaultdict(list))
        for name, section in options.items():
            config = composer.compose([f"{group}={name}"])
            for key, text in meanings(section, f"{group}.").items():
                rows[key, text][default(config, key)].append(name)
        lines += [f"\n## {group}\n", f"Options: {', '.join(f'`{n}`' for n in options)}.\n"]
        lines += ["| key | default | meaning |", "|---|---|---|"]
        for (key, text), defaults in rows.items():
            shown = [
                value + f" ({', '.join(names)})" * (len(names) < len(options))
                for value, names in defaults.items()
            ]
            lines.append(f"| `{key}` | {'; '.join(shown)} | {text} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
