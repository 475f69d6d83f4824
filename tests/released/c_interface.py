"""What a set of public headers declares, with the offsets, sizes and values that the compiler gives it."""

import os
import re
from pathlib import Path

from running import run

COMPILER = [os.environ.get("CC", "cc"), "-std=gnu11", "-Werror", "-DCL_TARGET_OPENCL_VERSION=120"]


def field_names(body):
    body = re.sub(r"\(\*(\w+)\)\([^)]*\)", r"\1", body)
    return re.findall(r"(\w+)\s*(?:\[[^]]*\]\s*)*[;,]", body)


class Headers:
    def __init__(self, include: Path):
        self.include = include
        self.files = sorted(include.glob("clquant/*.h"))
        text = re.sub(r"/\*.*?\*/", "", "".join(path.read_text() for path in self.files), flags=re.DOTALL)
        self.macros = set(re.findall(r"^#define (CLQ_\w+)", text, re.MULTILINE))
        self.structs = dict(re.findall(r"^typedef struct (\w+) \{(.*?)^\} \1;", text, re.MULTILINE | re.DOTALL))
        self.functions = {
            name: (result, parameters)
            for result, name, parameters in re.findall(r"^CLQ_API ([^(]*)\b(clq_\w+)(\([^;]*\));", text, re.MULTILINE)
        }
        enums = "".join(re.findall(r"enum \w+ \{(.*?)\}", text, re.DOTALL))
        self.constants = re.findall(r"CLQ_\w+", enums) + re.findall(r"^#define (CLQ_\w+) \d+$", text, re.MULTILINE)

    def compile(self, lines, folder, *flags):
        source = folder / "probe.c"
        includes = [f"#include <{path.relative_to(self.include)}>" for path in self.files]
        source.write_text("\n".join(["#include <stdio.h>", *includes, *lines, ""]))
        run(*COMPILER, f"-I{self.include}", source, *flags)

    def measure(self, folder):
        """Maps each struct to its size, each STRUCT.FIELD to its offset, and each constant to its value."""
        facts = {name: name for name in self.constants} | {name: f"sizeof({name})" for name in self.structs}
        for struct, body in self.structs.items():
            facts |= {f"{struct}.{field}": f"offsetof({struct}, {field})" for field in field_names(body)}
        prints = [f'printf("%ld\\n", (long){expression});' for expression in facts.values()]
        self.compile(["int main(void) {", *prints, "}"], folder, "-o", folder / "probe")
        return dict(zip(facts, map(int, run(folder / "probe").stdout.split()), strict=True))

    def states_its_size(self, struct):
        return field_names(self.structs[struct])[0] == "size"

    def may_grow(self, struct):
        """Besides options, a struct may grow if callers never allocate it, because only the library hands it out."""
        is_returned = any(re.search(rf"const {struct} \*", result) for result, _ in self.functions.values())
        parameters = "".join(parameters for _, parameters in self.functions.values())
        is_handed_out = is_returned or f"{struct} **" in parameters
        is_filled_in = re.search(rf"(?<!const ){struct} \*(?!\*|report)", parameters)
        return self.states_its_size(struct) or (is_handed_out and not is_filled_in)

    def type_assertions(self):
        """C that compiles only beside headers that give every field and function the type that these give it."""
        same = '_Static_assert(__builtin_types_compatible_p(typeof({}), typeof({})), "{} has changed its type");'
        for struct, body in self.structs.items():
            yield f"struct {{{body}}} *released_{struct};"
            for field in field_names(body):
                yield same.format(f"released_{struct}->{field}", f"(({struct} *)0)->{field}", f"{struct}.{field}")
        for name, (result, parameters) in self.functions.items():
            yield f"{result} released_{name}{parameters};"
            yield same.format(f"released_{name}", name, name)


def run_client(source, include, build_folder, folder):
    """Compiles a program against one release's headers, and runs it with the library of any build."""
    library = Path(build_folder).resolve()
    run(*COMPILER, f"-I{include}", source, "-o", folder / "client", f"-L{library}", "-lclquant")
    return run(folder / "client", folder=folder, LD_LIBRARY_PATH=str(library)).stdout
