"""Write docs/api.md and docs/options.md from the code.

python -m experiments.reference_pages
"""

import argparse
import ast
import inspect
import pkgutil
import textwrap
from pathlib import Path
from typing import Any

from sci_jax import options
from sci_jax.cli.parser import build_parser

DOCS = Path(__file__).parent.parent / "docs"
NOTE = "<!-- Written by `python -m experiments.reference_pages`. Edit the code, not this page. -->"

# The public names of each module. A class lists its public members after a colon; * stands for all its fields.
PUBLIC = {
    "sci_jax": """reconstruct Reconstructor:__init__,__call__,stream
        Reconstruction:frames,uncertainty,residual,prediction_error,calibration,white,times,record
        read_capture Capture:snapshots,mask,report,y,options reconstruct_to_file save_video save_figure make_mask
        RecordedMask:mask,bad_pixels,pictures,contrast,blur,saturation save_mask simulate random_mask shifting_mask
        cluster_keys pure InputError CaptureWarning""",
    "sci_jax.calibration": "Calibration:*",
    "sci_jax.inference": "enable_compilation_cache",
    "sci_jax.physics": """forward adjoint gram project normalized_measurement reference_frames mosaic demosaic
        split_planes merge_planes add_noise""",
    "sci_jax.models": """Model:*,__call__,size_multiple,bytes_per_voxel,example_inputs,first_phases,run Estimate:*
        CompactNetwork:* PaperNetwork:* GapTV:* Refiner:rounds,__call__,run GroupRefiner:* SteeredRefiner:*
        Runtime:*,tuned CTMBlock:* GroupAttention:*,attend FeatureFusion:* Conv:* Dense:* register_model build_model
        register_refiner build_refiner""",
    "sci_jax.models.weights": "load_weights load_refiner save_weights",
    "sci_jax.evaluation.metrics": "psnr ssim coverage rank_correlation",
    "sci_jax.evaluation.differentiable": "psnr ssim simulate",
    "sci_jax.training": "base_config stage_config train_and_evaluate",
    "sci_jax.training.finetune": "finetune Finetuned:*,improved",
}

API_INTRODUCTION = """\
Arrays are `(time, height, width)`, with snapshots before and colour after. The keywords behind `**options` are in
[Options](options.md), and an editor completes them. Names on this page keep working in later releases, unless the
[changelog](../CHANGELOG.md) gives an upgrade step. Others are internal.

```python
import sci_jax

capture = sci_jax.read_capture("demo/capture.npz")
result = sci_jax.reconstruct(capture)
print(result.frames.shape, result.residual, result.calibration)

run = sci_jax.Reconstructor(ensemble=2)
for one in run.stream(capture):  # in constant memory
    print(one.uncertainty.mean())
```"""

OPTIONS_INTRODUCTION = """\
[Commands](commands.md) explains how these work together. In Python, a shared option is a keyword of the same name, with
underscores: `--noise-growth 0.05` is `noise_growth=0.05`. There `dark`, `bad_pixels` and `frame_gains` also take
arrays, `roi` takes a tuple, and `snapshots` and `mask_frames` take a slice."""


def _signature(node: ast.FunctionDef, name: str, lines: list[str]) -> list[str]:
    head = "\n".join(lines[node.lineno - 1 : node.body[0].lineno - 1]).replace(f"def {node.name}(", f"def {name}(")
    decorators = [f"{' ' * node.col_offset}@{kind}" for kind in map(ast.unparse, node.decorator_list)]
    shown = [line.replace("functools.cached_", "") for line in decorators if line.endswith(("property", "method"))]
    return [*shown, f"{head[: head.rindex(':') + 1]} ..."]


def _entry(module: str, listed: str) -> str:
    """The definition without its body, and its docstring."""
    name, _, members = listed.partition(":")
    source = textwrap.dedent(inspect.getsource(pkgutil.resolve_name(f"{module}.{name}")))
    lines = source.splitlines()
    node: Any = ast.parse(source).body[0]
    texts = [ast.get_docstring(node) or ""]
    if isinstance(node, ast.FunctionDef):
        code = [line.replace("(self, ", "(") for line in _signature(node, name, lines)]  # of a bound method
    else:
        code = [lines[node.lineno - 1] + ("" if members else " ...")]
        wanted = members.split(",")
        for member in node.body:
            if isinstance(member, ast.AnnAssign) and {"*", ast.unparse(member.target)} & set(wanted):
                code += lines[member.lineno - 1 : member.end_lineno]
            if isinstance(member, ast.FunctionDef) and member.name in wanted:
                code += _signature(member, member.name, lines)
                texts += [f"`{member.name}`: {text}"] if (text := ast.get_docstring(member)) else []
    return "\n\n".join([f"### {name}", "\n".join(["```python", *code, "```"]), *filter(None, texts)])


def api_page() -> str:
    parts = ["# Python interface", NOTE, API_INTRODUCTION]
    for module, names in PUBLIC.items():
        parts += [f"## `{module}`", *(_entry(module, name) for name in names.split())]
    return "\n\n".join(parts) + "\n"


def _table(actions: list[argparse.Action]) -> str:
    lines = ["| flag | takes | meaning |", "|---|---|---|"]
    for action in actions:
        values = str(action.metavar).split("|") if action.metavar else action.choices or []
        flags = ", ".join(f"`{flag}`" for flag in action.option_strings)
        lines.append(f"| {flags} | {', '.join(f'`{value}`' for value in values)} | {action.help} |")
    return "\n".join(lines)


def options_page() -> str:
    choices: Any = build_parser()._actions[-1].choices
    commands = []
    shared = {}
    for name, command in choices.items():
        positional, own, *groups = command._action_groups
        commands += [f"### {name}", f"`sci-jax {name}`: {command.description}."]
        commands.append(_table(positional._group_actions + own._group_actions[1:]))
        if groups:
            commands.append(f"It also takes {', '.join(f'[{g.title}](#{g.title}-options)' for g in groups)} options.")
        for group in groups:
            keywords = group._group_actions[0].dest in options.rows(options.Options)
            where = " In Python, `reconstruct` takes them." if keywords else ""
            heading = f"### {group.title.capitalize()} options"
            shared[group.title] = "\n\n".join([heading, group.description + where, _table(group._group_actions)])
    parts = ["# Options", NOTE, OPTIONS_INTRODUCTION, "## Shared options", *shared.values(), "## Commands", *commands]
    return "\n\n".join(parts) + "\n"


PAGES = {DOCS / "api.md": api_page, DOCS / "options.md": options_page}

if __name__ == "__main__":
    for path, make in PAGES.items():
        path.write_text(make(), encoding="utf-8")
